"""A split, its queries and its targets as Parquet files, with the data's own ids."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bench.cache import atomic_write
from bench.data.log import PARTS
from bench.errors import InputError
from bench.exchange.question import Question
from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.problem import Problem
from bench.protocol.rows import TEST, VALIDATION
from bench.run.query_ids import query_ids, set_of

_NAMES = ("checkins", "pois", "queries", "targets", "candidates")
_MARK = b"poimark.export"


def export(question: Question, folder: Path) -> list[Path]:
    """Write the files, in a folder for each fold if there are several. They replace those of an earlier export."""
    folder = folder.expanduser()
    earlier = [
        path for name in _NAMES for pattern in ("", "fold-*/") for path in folder.glob(f"{pattern}{name}.parquet")
    ]
    if foreign := [path for path in earlier if not _is_exported(path)]:
        raise InputError(f"{foreign[0]} is not from an earlier export, so it is not replaced. Choose another folder.")
    ids = query_ids(question.folds)
    written = []
    try:
        for fold, problem in enumerate(question.folds):
            inner = folder / f"fold-{fold}" if len(question.folds) > 1 else folder
            by_part = {part: ids[fold, part] for part in (TEST, VALIDATION)}
            for name, frame in _frames(question, problem, by_part).items():
                written.append(_write(inner / f"{name}.parquet", frame))
        for path in set(earlier) - set(written):
            path.unlink()
            with suppress(OSError):  # The folder of a fold goes with its last file.
                path.parent.rmdir()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    return written


def _frames(question: Question, problem: Problem, ids: dict[int, np.ndarray]) -> dict[str, pd.DataFrame]:
    def of_both_parts(make: Callable[[Question, Problem, int, np.ndarray], pd.DataFrame]) -> pd.DataFrame:
        return pd.concat([make(question, problem, part, each) for part, each in ids.items()], ignore_index=True)

    frames = {
        "checkins": _checkins(question, problem),
        "pois": _pois(question, problem),
        "queries": of_both_parts(_queries),
        "targets": of_both_parts(_targets),
    }
    if question.task.scores_pairs or problem.test.candidates is not None:
        frames["candidates"] = of_both_parts(_candidates)
    return frames


def _checkins(question: Question, problem: Problem) -> pd.DataFrame:
    split, log = problem.split, problem.split.log
    frame = question.dataset.log.frame(split.dataset_rows)
    frame.insert(4, "part", np.array(PARTS, object)[split.part])
    frame["trajectory"] = pd.factorize(log.trajectory_start)[0]
    if question.task.asks_for_new_pois:
        # These queries see all training rows and no other, so the training rows must come first.
        frame = frame.iloc[np.argsort(split.part, kind="stable")]
    frame.insert(0, "row", np.arange(len(frame)))
    return frame.dropna(axis="columns", how="all")


def _pois(question: Question, problem: Problem) -> pd.DataFrame:
    """The catalogue as the training rows describe it, and then every other place as its first row does."""
    split, log = problem.split, question.dataset.log
    catalogue, vocabulary = split.log.catalogue, split.log.vocabulary
    listed = pd.DataFrame(
        {
            "poi": vocabulary.poi_ids,
            "in_catalogue": True,
            "lat": catalogue.lat,
            "lon": catalogue.lon,
            "category": np.array([*catalogue.category_names, None], object)[catalogue.category],
        }
    )
    others = log.frame(split.dataset_rows[split.log.poi == len(catalogue)]).drop_duplicates("poi")
    frame = pd.concat([listed, others.assign(in_catalogue=False)[listed.columns]]) if len(others) else listed
    if log.poi_names:
        frame["name"] = frame["poi"].map(dict(zip(log.poi_ids, log.poi_names, strict=True)))
    return frame.dropna(axis="columns", how="all")


def _queries(question: Question, problem: Problem, part: int, ids: np.ndarray) -> pd.DataFrame:
    queries = set_of(problem, part).queries
    cutoff = set_of(problem, part).queries.cutoff
    if not question.task.asks_for_new_pois:
        cutoff = problem.split.rows_through(part)[cutoff - 1] + 1
    user_ids = np.array(problem.split.log.vocabulary.user_ids, object)
    frame = pd.DataFrame({"query": ids, "part": PARTS[part], "user": user_ids[queries.user], "cutoff": cutoff})
    if queries.target_time is not None:
        frame["target_time"] = pd.to_datetime(queries.target_time, unit="s", utc=True)
        frame["target_local_time"] = pd.to_datetime(queries.target_local_time, unit="s")
    return frame


def _targets(question: Question, problem: Problem, part: int, ids: np.ndarray) -> pd.DataFrame:
    evaluation_set = set_of(problem, part)
    split = problem.split
    if question.task.scores_pairs and evaluation_set.pairs:
        return _pairs_with_ids(problem, ids, evaluation_set.pairs.query, evaluation_set.pairs.poi[:, 0])
    place = split.place[split.rows_through(part)[evaluation_set.rows]]
    return pd.DataFrame(
        {"query": ids[evaluation_set.query], "poi": np.array(question.dataset.log.poi_ids, object)[place]}
    )


def _candidates(question: Question, problem: Problem, part: int, ids: np.ndarray) -> pd.DataFrame:
    """They stand in the catalogue's order, which does not tell the targets from the others."""
    query, poi = _asked_pairs(set_of(problem, part), question.task.scores_pairs)
    query, poi = np.unique(np.stack([query, poi]), axis=1)
    return _pairs_with_ids(problem, ids, query, poi)


def _asked_pairs(evaluation_set: EvaluationSet, scores_pairs: bool) -> tuple[np.ndarray, np.ndarray]:
    if scores_pairs and evaluation_set.pairs:
        pair, column = np.nonzero(evaluation_set.pairs.poi >= 0)
        return evaluation_set.pairs.query[pair], evaluation_set.pairs.poi[pair, column]
    assert evaluation_set.candidates is not None
    return evaluation_set.candidates.nonzero()


def _pairs_with_ids(problem: Problem, ids: np.ndarray, query: np.ndarray, poi: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"query": ids[query], "poi": np.array(problem.split.log.vocabulary.poi_ids, object)[poi]})


def _write(path: Path, frame: pd.DataFrame) -> Path:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with atomic_write(path) as file:
        pq.write_table(table.replace_schema_metadata({**table.schema.metadata, _MARK: b"1"}), file)
    return path


def _is_exported(path: Path) -> bool:
    try:
        return _MARK in (pq.read_schema(path).metadata or {})
    except OSError, pa.ArrowException:
        return False
