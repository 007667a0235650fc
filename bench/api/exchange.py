"""Scoring a system that runs outside poimark."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from bench.api.arguments import as_frame, listed
from bench.data.source import Source, TableLike
from bench.exchange.export import export as export_question
from bench.exchange.question import pose_question
from bench.exchange.scoring import check_name, score_tables
from bench.protocol.registry import ProtocolLike, choose_protocol
from bench.run.records import plain_fields
from bench.run.store import Store


def export(
    to: str | Path,
    *,
    dataset: TableLike = "nyc",
    tasks: str | Sequence[str] = (),
    protocol: ProtocolLike = "strict",
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    core: int | None = None,
    negatives: int | None = None,
    folds: int | None = None,
    data_dir: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    pois: TableLike | None = None,
    timezone: str | None = None,
    times_are: str | None = None,
    dates: str | None = None,
    city: str | None = None,
    bbox: Sequence[float] | None = None,
    friends_before: str | None = None,
    header: str | Sequence[str] = (),
    encoding: str | None = None,
    skip_broken: bool = False,
) -> list[Path]:
    """Write a split, its queries and their targets as Parquet files, with the data's own ids.

    Args:
        to: The folder. The other arguments are those of `run`, with one task, which is `next` by default.

    >>> [path.name for path in export("exported", dataset="demo")]
    ['checkins.parquet', 'pois.parquet', 'queries.parquet', 'targets.parquet']
    """
    source = Source(
        dataset,
        data_dir,
        columns or {},
        pois,
        timezone,
        times_are,
        dates,
        city,
        bbox,
        friends_before,
        header,
        encoding,
        skip_broken,
    )
    chosen = choose_protocol(protocol, min_poi_checkins, target_time, core, negatives, folds)
    return export_question(pose_question(source, chosen, listed(tasks)), Path(to))


def score(
    predictions: TableLike | Sequence[TableLike],
    *,
    name: str,
    dataset: TableLike = "nyc",
    tasks: str | Sequence[str] = (),
    protocol: ProtocolLike = "strict",
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    core: int | None = None,
    negatives: int | None = None,
    folds: int | None = None,
    out: str | Path = "results",
    data_dir: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    pois: TableLike | None = None,
    timezone: str | None = None,
    times_are: str | None = None,
    dates: str | None = None,
    city: str | None = None,
    bbox: Sequence[float] | None = None,
    friends_before: str | None = None,
    header: str | Sequence[str] = (),
    encoding: str | None = None,
    skip_broken: bool = False,
) -> pd.DataFrame:
    """Store a leaderboard's row for predictions that were made outside poimark. It is marked as external.

    Args:
        predictions: A file or DataFrame with `query`, `poi`, and `rank` or `score`; or a list of these, one for each
            seed.
        name: The row's name. The other arguments must be those that `export` was given.

    Returns:
        What `run` does.

    >>> _ = api.export("exported", dataset="demo")
    >>> oracle = pd.read_parquet("exported/targets.parquet").assign(rank=1)
    >>> bool(score(oracle, name="oracle", dataset="demo").loc[0, "acc@1"] > 0.9)
    True
    """
    check_name(name)
    source = Source(
        dataset,
        data_dir,
        columns or {},
        pois,
        timezone,
        times_are,
        dates,
        city,
        bbox,
        friends_before,
        header,
        encoding,
        skip_broken,
    )
    chosen = choose_protocol(protocol, min_poi_checkins, target_time, core, negatives, folds)
    tables = list(predictions) if isinstance(predictions, list | tuple) else [predictions]
    _, results = score_tables(tables, name, pose_question(source, chosen, listed(tasks)), Store(out))
    return as_frame([plain_fields(result) for result in results])
