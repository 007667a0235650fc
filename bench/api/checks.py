"""Looking at models and data, and holding results to a baseline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.api.arguments import Names, listed
from bench.check.baseline import Scope
from bench.check.checking import Check, NewRows
from bench.check.outcome import Outcome
from bench.data.datasets import load_dataset
from bench.data.source import Source, TableLike
from bench.protocol.registry import ProtocolLike, choose_protocol
from bench.registry import ModelLike, registered_models
from bench.report.overview import check_usable, survey
from bench.run.auditing import audit_model
from bench.run.executors import Resources


def models() -> pd.DataFrame:
    """The registered models, each with its `summary` and `tasks`.

    >>> "haunt" in models()["model"].tolist()
    True
    """
    rows = [(name, *spec.skim()) for name, spec in registered_models().items()]
    return pd.DataFrame(rows, columns=["model", "summary", "tasks"])


def data(
    dataset: TableLike = "nyc",
    *,
    protocol: ProtocolLike = "strict",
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
) -> dict[str, Any]:
    """What was read, what each step of the protocol dropped, the split and the training graph.

    Args:
        dataset: A built-in name, a file, a folder or a DataFrame. `run` explains the protocol and its options.
        data_dir: Where datasets are looked for first. By default it is `POIMARK_DATA`.
        columns: The column of each role that its name does not tell, as in `{"poi": "store_no"}`.
        pois: A table of places, with their positions, categories or names.
        timezone: The local time zone, such as `Europe/Paris`.
        times_are: `local` or `utc`, for what the digits of the times are.
        dates: `day-first` or `month-first`, if the dates fit both.
        city: Only this city of Yelp.
        bbox: Only the check-ins within south, west, north and east, in degrees.
        friends_before: A day before which all friendships are known to have been made.
        header: The names of the columns, for check-ins without a header. `-` skips one.
        encoding: That of a file which is not Unicode, such as `gbk`.
        skip_broken: Leave out broken rows, however many there are.

    >>> data("demo", protocol="loo")["tasks"]["next"]["looks_ahead"]
    True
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
    chosen = choose_protocol(protocol, min_poi_checkins, core=core, negatives=negatives, folds=folds)
    facts = survey(load_dataset(source, quietly=True), chosen)
    check_usable(facts)
    return facts


def audit(
    model: ModelLike,
    *,
    dataset: TableLike | None = None,
    protocol: ProtocolLike = "strict",
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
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
    """Check that a model learns, repeats, ignores its batch and reads nothing that it may not.

    Args:
        model: A name from `models()`, a Python file or a class.
        dataset: The data to check on. By default it is a simulated town. The other arguments are those of `run`.

    Returns:
        A row for each check, with whether it `passed`.

    >>> bool(audit("frequency")["passed"].all())
    True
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
    return pd.DataFrame(map(vars, audit_model(model, preset, settings or {}, source, choose_protocol(protocol))))


def check(
    models: Names = (),
    *,
    dataset: TableLike = "demo",
    baseline: str | Path | None = None,
    update: bool = False,
    tables_only: bool = False,
    all_models: bool = False,
    tasks: str | Sequence[str] = (),
    seeds: int | None = None,
    protocol: ProtocolLike | None = None,
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    core: int | None = None,
    negatives: int | None = None,
    folds: int | None = None,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    label: str = "",
    device: str = "auto",
    jobs: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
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
    """Recompute a baseline's tables, train its models again, and see whether either has moved.

    Args:
        models: Only the rows of these models.
        baseline: A folder of stored results. By default it is the one that ships with poimark.
        update: Store new results, and do not compare.
        tables_only: Train nothing, and read no data.
        all_models: With `update`, store rows for every registered model. The other arguments are those of `run`.

    Returns:
        A row for each thing that was checked, with whether it `passed`.

    >>> bool(check("frequency")["passed"].all())  # doctest: +SKIP
    True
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
    rows = NewRows(target_time, min_poi_checkins, preset, settings or {}, label, core, negatives, folds)
    scope = Scope(source, listed(models), listed(tasks), protocol)
    request = Check(scope, rows, baseline, seeds, update=update, tables_only=tables_only, all_models=all_models)
    outcomes = request.execute(Resources(device, jobs, threads, scheduler), lambda run: list(run.execute()))
    return pd.DataFrame(map(Outcome.record, outcomes), columns=[*Outcome.__annotations__, "passed"])
