"""The results folder. Every file is written atomically, and reading one runs no code."""

import json
import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.archive import DAMAGE, DamagedError, write_archive
from bench.cache import atomic_write
from bench.data.hashing import digest
from bench.errors import InputError
from bench.run.measuring import metrics_of
from bench.run.reading import FORMAT_VERSION, read_result, read_test_set, read_tuning, stored_arrays
from bench.run.records import Result, TestSet, Tuning, plain_fields, question_of


class Store:
    """One folder for each test set, holding `board.npz` and one file for each result.

    A file is known by what it holds, so folders may be renamed, and a copy of a file counts once.
    """

    def __init__(self, root: str | Path, beneath: Store | None = None) -> None:
        """Tables and the report take from `beneath` what this store lacks."""
        self.root = Path(root).expanduser()
        self.beneath = beneath
        self._read_before: dict[tuple[Any, ...], Any] = {}

    def check_writable(self) -> None:
        with self._writing():
            self.root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()

    def save(self, test_set: TestSet, result: Result) -> None:
        self.save_test_set(test_set)
        self._write(self._result_file(test_set, result), result)

    def save_test_set(self, test_set: TestSet) -> None:
        """Write the test set, unless the stored one says the same."""
        for folder in self._folders(test_set):
            stored = self._read(folder / "board.npz", read_test_set)
            if stored is None or plain_fields(stored) != plain_fields(test_set):
                self._write(folder / "board.npz", test_set)

    def adopt(self, test_set: TestSet, results: list[Result], source: Store) -> None:
        """Take these rows from another store, in place of theirs for the same question, on whatever data or split."""
        for result in results:
            self.save(test_set, result)
            if exhibits := source.exhibits(test_set, result):
                self.save_exhibits(test_set, result, exhibits)
        if results and (dataset_statistics := source.dataset_statistics(test_set)):
            self.save_dataset_statistics(test_set, dataset_statistics)
        titles = {each.title for each in results}
        kept = {self._result_file(test_set, each) for each in results}
        for other in (each for each in self.test_sets() if question_of(each) == question_of(test_set)):
            stored = self._result_files(other, None, _read_and_measure)
            with self._writing():
                self._drop(other, stored, {path for path, each in stored.items() if each.title in titles} - kept)

    def test_sets(self) -> list[TestSet]:
        return list({test_set.id: test_set for test_set in self._test_set_files().values()}.values())

    def results(self, test_set: TestSet, model: str | None = None) -> list[Result]:
        """The test set's results, or those of one model, with metrics computed from their ranks."""
        return list(self._result_files(test_set, model, _read_and_measure).values())

    def results_as_written(self, test_set: TestSet) -> list[Result]:
        """The test set's results, with the metrics that their ranks gave when they were stored."""
        return list(self._result_files(test_set, None, read_result).values())

    def save_tuning(self, tuning: Tuning) -> None:
        self._write(self._tuning_file(tuning), tuning)

    def drop_tuning(self, tuning: Tuning) -> None:
        with self._writing():
            self._tuning_file(tuning).unlink(missing_ok=True)

    def tunings(self, model: str | None = None) -> list[Tuning]:
        """Oldest first."""
        paths = self.tuning_folder.glob(f"{safe_name(model) if model else '*'}.*.npz")
        found = [tuning for path in paths if (tuning := self._read(path, read_tuning))]
        own = sorted((each for each in found if model in (None, each.model)), key=lambda each: each.recorded)
        return (self.beneath.tunings(model) if self.beneath else []) + own

    @property
    def tuning_folder(self) -> Path:
        return self.root / "tuning"

    def recall[Value](self, name: str, build: Callable[[Any], Value]) -> Value | None:
        """What `build` makes of a value kept by `remember`, or None."""
        return self.read_json(f".memo/{name}.json", build)

    def remember(self, name: str, value: Any) -> None:
        """Keep a JSON value that could be worked out again, only slowly."""
        self.write_json(f".memo/{name}.json", value)

    def save_exhibits(self, test_set: TestSet, result: Result, exhibits: list[dict[str, Any]]) -> None:
        self.write_json(self._exhibits_file(test_set, result), exhibits)

    def exhibits(self, test_set: TestSet, result: Result) -> list[dict[str, Any]]:
        own = self.read_json(self._exhibits_file(test_set, result), list)
        return own or (self.beneath.exhibits(test_set, result) if self.beneath else [])

    def save_dataset_statistics(self, test_set: TestSet, dataset_statistics: dict[str, Any]) -> None:
        self.write_json(f"{self._folders(test_set)[0].name}/portrait.json", dataset_statistics)

    def dataset_statistics(self, test_set: TestSet) -> dict[str, Any] | None:
        own = self.read_json(f"{self._folders(test_set)[0].name}/portrait.json", dict)
        return own or (self.beneath.dataset_statistics(test_set) if self.beneath else None)

    @property
    def figures_folder(self) -> Path:
        return self.root / "figures"

    def write_json(self, name: str, value: Any) -> None:
        with self._writing(), atomic_write(self.root / name) as file:
            file.write(json.dumps({"checksum": digest(value), "value": value}).encode())

    def read_json[Value](self, name: str, build: Callable[[Any], Value]) -> Value | None:
        """What `build` makes of the stored value. It is None if the file is missing or damaged."""
        return self._read(self.root / name, lambda path: build(_read_checked_json(path)), is_cached=False)

    def _drop(self, test_set: TestSet, stored: dict[Path, Result], unwanted: set[Path]) -> None:
        """With their exhibits, and with the test set if they were its last results."""
        staying = {self._exhibits_file(test_set, each) for path, each in stored.items() if path not in unwanted}
        for path in unwanted:
            path.unlink()
            if (exhibits := self._exhibits_file(test_set, stored[path])) not in staying:
                (self.root / exhibits).unlink(missing_ok=True)
        if not unwanted or staying:
            return
        for folder in self._folders(test_set):
            for name in ("board.npz", "portrait.json"):
                (folder / name).unlink(missing_ok=True)
            with suppress(OSError):  # Whatever else lies there stays.
                folder.rmdir()

    def _test_set_files(self) -> dict[Path, TestSet]:
        paths = sorted(self.root.glob("*/board.npz"))
        return {path: test_set for path in paths if (test_set := self._read(path, read_test_set))}

    def _result_files(
        self, test_set: TestSet, model: str | None, read: Callable[[Path, TestSet], Result | None]
    ) -> dict[Path, Result]:
        pattern = f"{safe_name(model) if model else '*'}.*.npz"
        paths = sorted(path for folder in self._folders(test_set) for path in folder.glob(pattern))
        found = {path: self._read(path, read, test_set) for path in paths}
        return {path: result for path, result in found.items() if result and model in (None, result.model)}

    def _folders(self, test_set: TestSet) -> list[Path]:
        """The folders that hold this test set, or else the one that it would get."""
        found = [path.parent for path, stored in self._test_set_files().items() if stored.id == test_set.id]
        return found or [
            self.root / f"{safe_name(test_set.dataset)}-{safe_name(test_set.protocol)}-{test_set.task}-{test_set.id}"
        ]

    def _result_file(self, test_set: TestSet, result: Result) -> Path:
        label = digest(result.label)[:8] if result.label else "0"
        return self._folders(test_set)[0] / f"{safe_name(result.model)}.{result.key}.{result.seed}.{label}.npz"

    def _exhibits_file(self, test_set: TestSet, result: Result) -> str:
        return f"{self._folders(test_set)[0].name}/{safe_name(result.model)}.{result.key}.exhibits.json"

    def _tuning_file(self, tuning: Tuning) -> Path:
        return self.tuning_folder / f"{safe_name(tuning.model)}.{digest(tuning.study)}.npz"

    def _read[Value](
        self, path: Path, read: Callable[..., Value], *arguments: Any, is_cached: bool = True
    ) -> Value | None:
        """None for a file that is missing or damaged. A file is read, and reported, once for each state of it."""
        try:
            status = path.stat()
        except OSError:
            return None
        state = (path, read, status.st_ino, status.st_size, status.st_mtime_ns, *(each.id for each in arguments))
        if state in self._read_before:
            return self._read_before[state]
        try:
            value = read(path, *arguments)
        except DAMAGE:
            logging.getLogger("poimark").warning("%s is damaged and was left out. Its run will be made again.", path)
            value = None
        if is_cached:
            self._read_before[state] = value
        return value

    def _write(self, path: Path, record: TestSet | Result | Tuning) -> None:
        with self._writing():
            write_archive(path, FORMAT_VERSION, plain_fields(record), stored_arrays(record), compress=True)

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


def _read_and_measure(path: Path, test_set: TestSet) -> Result | None:
    result = read_result(path, test_set)
    return result and replace(result, metrics=metrics_of(result, test_set))


def _read_checked_json(path: Path) -> Any:
    stored = json.loads(path.read_bytes())
    if not isinstance(stored, dict) or not stored.keys() & {"checksum", "value"}:
        return stored  # Format 2 had no checksum.
    if digest(stored["value"]) != stored["checksum"]:
        raise DamagedError("It fails its checksum.")
    return stored["value"]
