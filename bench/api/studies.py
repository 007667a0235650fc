"""Ablations and sweeps."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from bench.api.arguments import as_frame, listed
from bench.data.source import Source, TableLike
from bench.protocol.registry import ProtocolLike, choose_protocol
from bench.registry import ModelLike
from bench.report.leaderboard import leaderboards_of
from bench.report.studies import study_records
from bench.run.executors import Resources
from bench.run.processes import JobError
from bench.run.request import Request
from bench.run.store import Store
from bench.study.studies import Study, plan_ablation, plan_sweep


def ablate(
    model: ModelLike,
    *,
    seeds: int = 3,
    dataset: TableLike = "nyc",
    tasks: str | Sequence[str] = (),
    protocol: ProtocolLike = "strict",
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    core: int | None = None,
    negatives: int | None = None,
    folds: int | None = None,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    untuned: bool = False,
    leak_guard: bool = True,
    device: str = "auto",
    jobs: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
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
    """Test each variant that the model declares against the full model. The arguments are those of `run`.

    Returns:
        A row for each variant and task, with its test metrics, and its `difference` from the full model.

    >>> ablate("s2dcrec", dataset="demo")[["variant", "difference", "p_adjusted"]]  # doctest: +SKIP
    """
    request = Request(
        models=[model],
        source=Source(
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
        ),
        tasks=listed(tasks),
        protocol=choose_protocol(protocol, min_poi_checkins, target_time, core, negatives, folds),
        seeds=seeds,
        preset=preset,
        changes=settings or {},
        tuned=not untuned,
        leak_guard=leak_guard,
    )
    store = Store(out)
    study, request = plan_ablation(request, store)
    return _carry_out(study, request, store, Resources(device, jobs, threads, scheduler))


def sweep(
    model: ModelLike,
    grid: str | Mapping[str, Sequence[Any]],
    *,
    seeds: int = 1,
    dataset: TableLike = "nyc",
    tasks: str | Sequence[str] = (),
    protocol: ProtocolLike = "strict",
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    core: int | None = None,
    negatives: int | None = None,
    folds: int | None = None,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    untuned: bool = False,
    leak_guard: bool = True,
    device: str = "auto",
    jobs: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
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
    """Measure a model on validation data at each point of a grid.

    Args:
        grid: The values of one or two settings, or the name of a sweep that the model declares. The other arguments
            are those of `run`.

    Returns:
        A row for each point and task, with its validation metrics.

    >>> sweep("markov", {"half_life_days": [7, 30]}, dataset="demo")["variant"].tolist()
    ['half_life_days=7.0', 'half_life_days=30.0']
    """
    request = Request(
        models=[model],
        source=Source(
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
        ),
        tasks=listed(tasks),
        protocol=choose_protocol(protocol, min_poi_checkins, target_time, core, negatives, folds),
        seeds=seeds,
        preset=preset,
        changes=settings or {},
        tuned=not untuned,
        leak_guard=leak_guard,
    )
    store = Store(out)
    study, request = plan_sweep(request, store, [grid] if isinstance(grid, str) else grid)
    return _carry_out(study, request, store, Resources(device, jobs, threads, scheduler))


def _carry_out(study: Study, request: Request, store: Store, resources: Resources) -> pd.DataFrame:
    with closing(resources.open()) as executor:
        run = study.start(request, store, executor)
        list(run.execute())
    if unfinished := [result for result in run.results if result.status != "ok"]:
        first = unfinished[0]
        raise JobError(f"{first.title} {first.status}: {first.reason}", first.traceback)
    return as_frame([record for each in leaderboards_of([run]) for record in study_records(study, each)])
