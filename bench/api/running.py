"""Training, scoring and tuning."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from bench.api.arguments import Models, as_frame, listed, listed_models
from bench.data.source import Source, TableLike
from bench.errors import InputError
from bench.protocol.registry import ProtocolLike, choose_protocol
from bench.run.executors import Resources
from bench.run.experiment import expand
from bench.run.records import plain_fields
from bench.run.request import Request
from bench.run.runner import prepare_runs
from bench.run.store import Store
lazy from bench.report.tuning import tuning_record
lazy from bench.tune.search import Budget
lazy from bench.tune.tuner import Tuner, check_adoptable


def run(
    models: Models | None = None,
    *,
    dataset: TableLike | Sequence[TableLike] | None = None,
    tasks: str | Sequence[str] = (),
    protocol: ProtocolLike = "strict",
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    core: int | None = None,
    negatives: int | None = None,
    folds: int | None = None,
    seeds: int = 1,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    label: str = "",
    untuned: bool = False,
    save_top: int | None = None,
    debug: bool = False,
    force: bool = False,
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
    """Train and score models. Results that are stored in `out` are reused.

    Args:
        models: Names from `models()`, Python files or classes; or one experiment file. By default, all registered ones.
        dataset: A built-in name, a path or a DataFrame, or a list of these. By default, `nyc`.
        tasks: `next`, `topk` or `ctr`. By default, those that each model declares.
        protocol: A name such as `strict` or `loo`, a Python file, or a `bench.protocol.Protocol`.
        target_time: Whether models know the time of the target, in `next`.
        min_poi_checkins: The number of training check-ins that puts a POI in the catalogue.
        core: Keep only users and POIs with this many check-ins, repeatedly.
        negatives: Rank each target among this many sampled places, and not among all.
        folds: The number of test periods of `rolling`.
        seeds: Fit with the seeds 0 to `seeds - 1`.
        preset: `default`, or `paper` for the published sizes and settings.
        settings: Values for the settings of each model that has them.
        label: A name that gives these results rows of their own.
        untuned: Leave out the settings that `tune` has found.
        save_top: Keep this many of each query's best places, for `predictions`.
        debug: Run in this process, so that a debugger can stop in a model. Nothing is reused or stored.
        force: Fit again even if a result is stored.
        leak_guard: Whether to check your own models for leaks.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        jobs: How many fits run at once.
        threads: The threads of each fit.
        scheduler: The address of a Dask scheduler whose workers are to fit.
        out: The results folder. `data` explains the arguments after it, which say how a file is read.

    Returns:
        A row for each dataset, model, task and seed, with a column for each metric. A job that failed has the `status`
        `failed`, and its `reason`.

    >>> run("markov", dataset="demo", tasks="next", protocol="loo")[["model", "protocol", "status"]]
        model protocol status
    0  markov      loo     ok
    """
    if isinstance(dataset, list | tuple) and not dataset:
        raise InputError("Name at least one dataset.")
    request = Request(
        models=listed_models(models),
        all_models=models is None,
        source=Source(
            None,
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
        label=label,
        tuned=not untuned,
        save_top=save_top,
        debug=debug,
        force=force,
        leak_guard=leak_guard,
    )
    datasets = list(dataset) if isinstance(dataset, list | tuple) else [dataset]
    requests = expand(request, [each for each in datasets if each is not None])
    with closing(Resources(device, jobs, threads, scheduler, debug).open()) as executor:
        runs = prepare_runs(requests, Store(out), executor)
        for each in runs:
            list(each.execute())
    return as_frame([plain_fields(result) for each in runs for result in each.results])


def tune(
    models: Models | None = None,
    *,
    trials: int = 50,
    timeout: float | None = None,
    storage: str | None = None,
    adopt: bool = False,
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
    label: str = "",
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
    """Search the settings of models on validation data. `run` then uses the best ones.

    Args:
        trials: The number of trials for each study, with any earlier ones.
        timeout: Start no trial once a study's trials have taken this many seconds.
        storage: The URL of an Optuna database. By default it is a SQLite file in `out`.
        adopt: Make the best settings the models' defaults, on all data.
        settings: Values that are held fixed. The other arguments are those of `run`.

    Returns:
        A row for each study, with its `best_settings` and `best_value`.

    >>> tune("markov", dataset="demo", trials=3)["trials"].tolist()
    [3]
    """

    request = Request(
        models=listed_models(models),
        all_models=models is None,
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
        preset=preset,
        changes=settings or {},
        label=label,
        leak_guard=leak_guard,
    )
    if adopt:
        check_adoptable(request)
    with closing(Resources(device, jobs, threads, scheduler).open()) as executor:
        tuner = Tuner(request, Budget(trials, timeout), Store(out), executor, storage)
        list(tuner.execute())
    if adopt:
        tuner.adopt()
    return pd.DataFrame(map(tuning_record, tuner.states))
