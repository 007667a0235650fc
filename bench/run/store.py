"""The results folder. Every file is written atomically, and reading one runs no code."""

import json
import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bench.archive import DAMAGE, read_archive, write_archive
from bench.cache import atomic_write
from bench.data.hashing import digest
from bench.errors import InputError
from bench.run.records import Board, Result, Tuning, plain_fields, question_of

FORMAT_VERSION = 2
"""Format 1 lacks fields that have defaults, so it is read as it is."""
_Record = TypeVar("_Record", Board, Result, Tuning)


class Store:
    """One folder for each board, holding `board.npz` and one file for each result."""

    def __init__(self, root: str | Path, beneath: "Store | None" = None) -> None:
        """Tables and the report take from `beneath` what this store lacks."""
        self.root, self.beneath = Path(root).expanduser(), beneath

    def check_writable(self) -> None:
        with self._writing():
            self.root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()

    def save(self, board: Board, result: Result) -> None:
        folder = self._folder(board)
        stored = _read(folder / "board.npz", Board)
        if stored is None or (board.slice_names and not stored.slice_names):
            self._write(folder / "board.npz", board)
        self._write(self._result_file(board, result), result)

    def adopt(self, board: Board, results: list[Result], source: "Store") -> None:
        """Take these rows from another store, in place of theirs for the same question, on whatever data or split."""
        for result in results:
            self.save(board, result)
            if exhibits := source.exhibits(board, result):
                self.save_exhibits(board, result, exhibits)
        if results and (portrait := source.portrait(board)):
            self.save_portrait(board, portrait)
        titles, kept = {each.title for each in results}, {self._result_file(board, each) for each in results}
        for other in (each for each in self.boards() if question_of(each) == question_of(board)):
            stored = {self._result_file(other, each): each for each in self.results(other)}
            with self._writing():
                self._drop(other, stored, {path for path, each in stored.items() if each.title in titles} - kept)

    def find(self, key: str, seed: int, label: str) -> tuple[Board, Result] | None:
        """A finished result with this key and seed; under this label if there is one."""
        found = [
            (board, result)
            for path in sorted(self.root.glob(f"*/*.{key}.{seed}.*.npz"))
            if (board := _read(path.with_name("board.npz"), Board)) and (result := _read(path, Result))
        ]
        return min(found, key=lambda pair: pair[1].label != label, default=None)

    def boards(self) -> list[Board]:
        return [board for path in sorted(self.root.glob("*/board.npz")) if (board := _read(path, Board))]

    def results(self, board: Board, model: str | None = None) -> list[Result]:
        paths = sorted(self._folder(board).glob(f"{safe_name(model) if model else '*'}.*.npz"))
        return [result for path in paths if (result := _read(path, Result)) and model in (None, result.model)]

    def save_tuning(self, tuning: Tuning) -> None:
        self._write(self.tuning_folder / f"{safe_name(tuning.model)}.{digest(tuning.study)}.npz", tuning)

    def tunings(self, model: str | None = None) -> list[Tuning]:
        """Oldest first."""
        paths = self.tuning_folder.glob(f"{safe_name(model) if model else '*'}.*.npz")
        found = [tuning for path in paths if (tuning := _read(path, Tuning)) and model in (None, tuning.model)]
        return (self.beneath.tunings(model) if self.beneath else []) + sorted(found, key=lambda each: each.recorded)

    @property
    def tuning_folder(self) -> Path:
        return self.root / "tuning"

    def recall(self, name: str) -> Any:
        """A value kept by `remember`, or None."""
        return self._read_json(f".memo/{name}.json")

    def remember(self, name: str, value: Any) -> None:
        """Keep a JSON value that could be worked out again, only slowly."""
        self.write_json(f".memo/{name}.json", value)

    def save_exhibits(self, board: Board, result: Result, exhibits: list[dict[str, Any]]) -> None:
        self.write_json(self._exhibits_file(board, result), exhibits)

    def exhibits(self, board: Board, result: Result) -> list[dict[str, Any]]:
        return self._read_json(self._exhibits_file(board, result)) or []

    def save_portrait(self, board: Board, portrait: dict[str, Any]) -> None:
        self.write_json(f"{self._folder(board).name}/portrait.json", portrait)

    def portrait(self, board: Board) -> dict[str, Any] | None:
        return self._read_json(f"{self._folder(board).name}/portrait.json")

    @property
    def figures_folder(self) -> Path:
        return self.root / "figures"

    def write_json(self, name: str, value: Any) -> None:
        with self._writing(), atomic_write(self.root / name) as file:
            file.write(json.dumps(value).encode())

    def _read_json(self, name: str) -> Any:
        try:
            return json.loads((self.root / name).read_bytes())
        except (OSError, ValueError):
            return self.beneath and self.beneath._read_json(name)

    def _drop(self, board: Board, stored: dict[Path, Result], unwanted: set[Path]) -> None:
        """With their exhibits, and with the board if they were its last results."""
        staying = {self._exhibits_file(board, each) for path, each in stored.items() if path not in unwanted}
        for path in unwanted:
            path.unlink()
            if (exhibits := self._exhibits_file(board, stored[path])) not in staying:
                (self.root / exhibits).unlink(missing_ok=True)
        if unwanted and not staying:
            for name in ("board.npz", "portrait.json"):
                (self._folder(board) / name).unlink(missing_ok=True)
            with suppress(OSError):  # Whatever else lies there stays.
                self._folder(board).rmdir()

    def _result_file(self, board: Board, result: Result) -> Path:
        label = digest(result.label)[:8] if result.label else "0"
        return self._folder(board) / f"{safe_name(result.model)}.{result.key}.{result.seed}.{label}.npz"

    def _exhibits_file(self, board: Board, result: Result) -> str:
        return f"{self._folder(board).name}/{safe_name(result.model)}.{result.key}.exhibits.json"

    def _folder(self, board: Board) -> Path:
        return self.root / f"{safe_name(board.dataset)}-{board.protocol}-{board.task}-{board.id}"

    def _write(self, path: Path, record: Board | Result | Tuning) -> None:
        arrays = {name: value for name, value in vars(record).items() if isinstance(value, np.ndarray)}
        with self._writing():
            write_archive(path, FORMAT_VERSION, plain_fields(record), arrays, compress=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write results to {self.root}: {error.strerror}. What is stored there is unharmed. "
                "Make room, or choose another folder with --out."
            ) from error


def now() -> str:
    """A time stamp that sorts as text."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def safe_name(name: str, length: int = 60) -> str:
    return re.sub(r"[^\w-]", "_", name)[:length]


def _read(path: Path, kind: type[_Record]) -> _Record | None:
    """None for a file that is missing or damaged."""
    try:
        fields, arrays = read_archive(path, FORMAT_VERSION)
        return kind(**fields, **arrays)
    except FileNotFoundError:
        return None
    except DAMAGE:
        logging.getLogger("poimark").warning("%s is damaged and was left out. Its run will be made again.", path)
        return None
