"""poimark from Python. Arguments are those of the commands, and results are DataFrames.

`reading` takes the other fields of `Source`, such as `columns` and `timezone`.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bench.check.baseline import Scope
from bench.check.checking import Check, NewRows
from bench.check.outcome import Outcome
from bench.data.datasets import load_dataset
from bench.data.source import Source, TableLike
from bench.errors import InputError
from bench.protocol.options import Protocol
from bench.registry import registered_models
from bench.report.comparison import compare_rows
from bench.report.leaderboard import leaderboards_by_task, stored_leaderboards
from bench.report.leaderboard_tables import View
from bench.report.overview import check_usable, survey
from bench.report.records import leaderboard_records
from bench.report.studies import study_records
from bench.run.auditing import audit_model
from bench.run.executors import Resources
from bench.run.processes import JobError
from bench.run.records import plain_fields
from bench.run.request import Request
from bench.run.runner import Run
from bench.run.shipped import open_store
from bench.run.store import Store
from bench.serve.fitting import Fit
from bench.serve.options import read_ids
from bench.study.studies import plan_ablation, plan_sweep

if TYPE_CHECKING:
    from bench.serve.recommender import Recommender

__all__ = [
    "InputError",
    "JobError",
    "ablate",
    "audit",
    "check",
    "compare",
    "data",
    "fit",
    "leaderboard",
    "load",
    "models",
    "report",
    "run",
    "sweep",
    "tune",
]


def run(
    models: str | Path | Sequence[str | Path] | None = None,
    *,
    dataset: "TableLike | Sequence[TableLike]" = "nyc",
    tasks: str | Sequence[str] = (),
    protocol: str = "strict",
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    seeds: int = 1,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    label: str = "",
    untuned: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    leak_guard: bool = True,
    out: str | Path = "results",
    **reading: Any,
) -> pd.DataFrame:
    """Run the models, or all of them. There is a row for each model, task and seed, and a column per metric."""
    asked = (tasks, protocol, target_time, min_poi_checkins, seeds, preset, settings, label, untuned, force, leak_guard)
    datasets = list(dataset) if isinstance(dataset, list | tuple) else [dataset]
    if not datasets:
        raise InputError("Name at least one dataset.")
    requests = _request(models, datasets[0], *asked, **reading).on_each(datasets)
    with closing(Resources(device, jobs, threads, scheduler).open()) as executor:
        runs = [Run(request, Store(out), executor) for request in requests]
        for work in runs:
            list(work.execute())
    return _frame([plain_fields(result) for work in runs for result in work.results])


def tune(
    models: str | Path | Sequence[str | Path] | None = None,
    *,
    trials: int = 50,
    timeout: float | None = None,
    storage: str | None = None,
    adopt: bool = False,
    out: str | Path = "results",
    **options: Any,
) -> pd.DataFrame:
    """Search the settings of the models, or of all, on validation data. There is a row for each study.

    `options` are those of `run`.
    """
    from bench.report.tuning import tuning_record  # Optuna is slow to import.
    from bench.tune.search import Budget
    from bench.tune.tuner import Tuner, check_adoptable

    _refuse("tune", options, "seeds", "force", "untuned")
    resources = _resources(options)
    request = _request(models, **options)
    if adopt:
        check_adoptable(request)
    with closing(resources.open()) as executor:
        tuner = Tuner(request, Budget(trials, timeout), Store(out), executor, storage)
        list(tuner.execute())
    if adopt:
        tuner.adopt()
    return pd.DataFrame(map(tuning_record, tuner.states))


def leaderboard(
    *,
    dataset: str | Path | Sequence[str | Path] | None = None,
    tasks: str | Sequence[str] = (),
    protocol: str | None = None,
    models: str | Sequence[str] = (),
    metrics: str | Sequence[str] = (),
    against: str | None = None,
    slices: bool = False,
    shipped: bool = False,
    out: str | Path = "results",
) -> pd.DataFrame:
    """The rows of the stored leaderboards, best first within each `test_set`."""
    view = View(_listed(models), _listed(metrics), against, slices)
    leaderboards = stored_leaderboards(open_store(out, shipped), _listed(dataset or ()), _listed(tasks), protocol)
    return _frame(leaderboard_records(view.select(leaderboards), view))


def compare(
    a: str,
    b: str,
    *,
    dataset: str | Path | Sequence[str | Path] | None = None,
    tasks: str | Sequence[str] = (),
    protocol: str | None = None,
    metric: str | None = None,
    shipped: bool = False,
    out: str | Path = "results",
) -> pd.DataFrame:
    """`a` less `b`, with its interval and p-value: a row for all targets and for each slice, on each board."""
    leaderboards = stored_leaderboards(open_store(out, shipped), _listed(dataset or ()), _listed(tasks), protocol)
    return pd.DataFrame(compare_rows(leaderboards, a, b, metric))


def ablate(model: str | Path, *, seeds: int = 3, **options: Any) -> pd.DataFrame:
    """Each variant that the model declares, tested against the full model. `options` are those of `sweep`."""
    return _study(model, None, seeds=seeds, **options)


def sweep(model: str | Path, grid: str | Mapping[str, Sequence[Any]], **options: Any) -> pd.DataFrame:
    """Validation metrics at each point of `grid`: values by setting, or a declared sweep. `options` are `run`'s."""
    return _study(model, [grid] if isinstance(grid, str) else grid, **options)


def report(
    *,
    dataset: str | Path | Sequence[str | Path] | None = None,
    tasks: str | Sequence[str] = (),
    protocol: str | None = None,
    shipped: bool = False,
    to: str | Path | None = None,
    out: str | Path = "results",
) -> dict[str, Path]:
    """Write the HTML report. It returns the `page`, and the folder of its `figures`."""
    from bench.report.page import write_report  # Matplotlib is slow to import.

    store = open_store(out, shipped)
    leaderboards = View().select(stored_leaderboards(store, _listed(dataset or ()), _listed(tasks), protocol))
    page = Path(to or store.root / "report.html").expanduser()
    write_report(store, leaderboards, page, figures := page.with_name("figures"))
    return {"page": page, "figures": figures}


def models() -> pd.DataFrame:
    """The registered models."""
    rows = [(name, *spec.skim()) for name, spec in registered_models().items()]
    return pd.DataFrame(rows, columns=["model", "summary", "tasks"])


def data(
    dataset: TableLike = "nyc",
    *,
    protocol: str = "strict",
    min_poi_checkins: int | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """What was read, what each step dropped, the split and the training graph."""
    facts = survey(load_dataset(Source(dataset, **reading), quietly=True), Protocol.named(protocol, min_poi_checkins))
    check_usable(facts)
    return facts


def fit(
    model: str | Path | None = None,
    *,
    dataset: "TableLike | None" = None,
    to: str | Path | None = None,
    task: str | None = None,
    settings_from: str | Path | None = None,
    private: str | Sequence[str] = (),
    allow: "TableLike | Iterable[str] | None" = None,
    min_rating: float | None = None,
    forget: Any = (),
    force: bool = False,
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    untuned: bool = False,
    device: str = "auto",
    out: str | Path = "results",
    **reading: Any,
) -> dict[str, Any]:
    """Train a model on the whole log and save it. A model that fails raises `JobError`."""
    request = Fit(
        None if model is None else str(model),
        Source(dataset, **reading),
        task=task,
        target_time=target_time,
        min_poi_checkins=min_poi_checkins,
        preset=preset,
        changes=settings or {},
        untuned=untuned,
        private=_listed(private),
        allow=allow,
        min_rating=min_rating,
        forget=read_ids(forget),
        force=force,
    )
    return request.execute(to, settings_from, out, device)


def load(
    folder: str | Path,
    *,
    model: str | Path | None = None,
    since: "TableLike | None" = None,
    exclude: "TableLike | Iterable[str] | None" = None,
) -> "Recommender":
    """A saved model, whose `recommend` gives DataFrames."""
    from bench.serve.recommender import Recommender  # It imports torch.

    return Recommender(folder, model=model, since=since, exclude=exclude)


def audit(
    model: str | Path,
    *,
    dataset: "TableLike | None" = None,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """The model's leak and contract checks, one in a row. They run on `dataset`, or else on a simulated town."""
    return pd.DataFrame(map(vars, audit_model(str(model), preset, settings or {}, Source(dataset, **reading))))


def check(
    models: str | Path | Sequence[str | Path] = (),
    *,
    dataset: TableLike = "demo",
    baseline: str | Path | None = None,
    update: bool = False,
    tables_only: bool = False,
    all_models: bool = False,
    tasks: str | Sequence[str] = (),
    protocol: str | None = None,
    seeds: int | None = None,
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    label: str = "",
    **options: Any,
) -> pd.DataFrame:
    """Hold the stored tables and retrained models to a baseline. There is a row, with `passed`, for each."""
    resources = _resources(options)
    rows = NewRows(target_time, min_poi_checkins, preset, settings or {}, label)
    scope = Scope(Source(dataset, **options), _listed(models), _listed(tasks), protocol)
    request = Check(scope, rows, baseline, seeds, update=update, tables_only=tables_only, all_models=all_models)
    outcomes = request.execute(resources, lambda run: list(run.execute()))
    return pd.DataFrame(map(Outcome.record, outcomes), columns=[*Outcome.__annotations__, "passed"])


def _request(
    models: str | Path | Sequence[str | Path] | None,
    dataset: TableLike = "nyc",
    tasks: str | Sequence[str] = (),
    protocol: str = "strict",
    target_time: bool = False,
    min_poi_checkins: int | None = None,
    seeds: int = 1,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    label: str = "",
    untuned: bool = False,
    force: bool = False,
    leak_guard: bool = True,
    **reading: Any,
) -> Request:
    source, chosen = Source(dataset, **reading), Protocol.named(protocol, min_poi_checkins, target_time)
    return Request(
        models=_listed(models or ()),
        all_models=models is None,
        source=source,
        tasks=_listed(tasks),
        protocol=chosen,
        seeds=seeds,
        preset=preset,
        changes=settings or {},
        label=label,
        force=force,
        tuned=not untuned,
        leak_guard=leak_guard,
    )


def _refuse(function: str, options: Mapping[str, Any], *names: str) -> None:
    for name in options.keys() & names:
        raise TypeError(f"{function}() got an unexpected keyword argument '{name}'")


def _resources(options: dict[str, Any]) -> Resources:
    """It takes its own out of `options`."""
    return Resources(**{name: options.pop(name) for name in vars(Resources()) if name in options})


def _study(
    model: str | Path,
    grid: Sequence[str] | Mapping[str, Sequence[Any]] | None,
    out: str | Path = "results",
    **options: Any,
) -> pd.DataFrame:
    _refuse("ablate" if grid is None else "sweep", options, "label", "force")
    resources, store = _resources(options), Store(out)
    request = _request(model, **options)
    study, request = plan_ablation(request, store) if grid is None else plan_sweep(request, store, grid)
    with closing(resources.open()) as executor:
        work = study.start(request, store, executor)
        list(work.execute())
    for result in (each for each in work.results if each.status != "ok"):
        raise JobError(f"{result.title} {result.status}: {result.reason}", result.traceback)
    return _frame(
        [record for each in leaderboards_by_task(work.test_sets, work.results) for record in study_records(study, each)]
    )


def _listed(names: str | Path | Sequence[str | Path]) -> list[str]:
    return [str(names)] if isinstance(names, str | Path) else list(map(str, names))


def _frame(records: list[dict[str, Any]]) -> pd.DataFrame:
    flat = [record | record["metrics"] | record.get("beyond", {}) for record in records]
    return pd.DataFrame(flat).drop(columns=["metrics", "beyond"], errors="ignore")
