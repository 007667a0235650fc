"""Reading stored results. Nothing here needs the data, or trains anything."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bench.api.arguments import Names, as_frame, listed
from bench.data.registry import expand_groups
from bench.evaluate.metric import BaseMetric, Metric
from bench.evaluate.metrics import find_metric
from bench.protocol.registry import ProtocolLike
from bench.registry import ModelLike, find_model
from bench.report.comparison import compare_rows
from bench.report.formats import FORMATS
from bench.report.leaderboard_tables import leaderboard_tables
from bench.report.long_table import long_table
from bench.report.overall import overall_rankings, overall_records, overall_table
from bench.report.predictions import saved_predictions
from bench.report.records import leaderboard_records
from bench.report.stored import stored_leaderboards
from bench.report.view import View
from bench.run.shipped import open_store
from bench.run.store import Store
lazy from bench.report.page import write_report


def leaderboard(
    *,
    dataset: Names | None = None,
    tasks: str | Sequence[str] = (),
    protocol: ProtocolLike | None = None,
    models: str | Sequence[str] = (),
    metrics: str | Metric | Sequence[str | Metric] = (),
    against: str | None = None,
    slices: bool = False,
    overall: bool = False,
    shipped: bool = False,
    out: str | Path = "results",
) -> pd.DataFrame:
    """The rows of the stored leaderboards, best first within each `board`.

    Args:
        dataset: Only these datasets, by name.
        tasks: Only these tasks.
        protocol: Only this protocol.
        models: Only these models, or rows by their titles.
        metrics: The metrics to test, such as `ndcg@7`, `FILE.py:NAME` or a `bench.evaluate.Metric`.
        against: The row that the others are tested against, in place of the best.
        slices: Add the first metric on each slice of the targets.
        overall: Give each model's mean rank over the datasets instead, with a test across them.
        shipped: Add poimark's own stored rows, where the queries are the same.
        out: The results folder.

    >>> _ = api.run(["frequency", "popularity"], dataset="demo", tasks="next")
    >>> leaderboard(metrics="ndcg@7")["model"].tolist()
    ['frequency', 'popularity']
    """
    view = View(models=listed(models), metrics=_metrics(metrics), against=against, slices=slices)
    chosen = view.select(stored_leaderboards(open_store(out, shipped), listed(dataset), listed(tasks), protocol))
    if overall:
        return pd.DataFrame([record for each in overall_rankings(chosen, view) for record in overall_records(each)])
    return as_frame(leaderboard_records(chosen, view))


def latex(
    *,
    dataset: Names | None = None,
    tasks: str | Sequence[str] = (),
    protocol: ProtocolLike | None = None,
    models: str | Sequence[str] = (),
    metrics: str | Metric | Sequence[str | Metric] = (),
    against: str | None = None,
    slices: bool = False,
    overall: bool = False,
    ours: str | None = None,
    shipped: bool = False,
    out: str | Path = "results",
) -> str:
    """The stored leaderboards as LaTeX for a paper, with a paragraph of methods and the BibTeX entries.

    Args:
        ours: The row whose improvement over the best baseline is shown. By default it is your own best model. The
            other arguments are those of `leaderboard`, and several datasets stand side by side.

    >>> _ = api.run(["frequency", "popularity"], dataset="demo", tasks="next")
    >>> "Improvement" in latex(metrics=["acc@5", "ndcg@5"])
    True
    """
    view = View(
        models=listed(models),
        metrics=_metrics(metrics),
        against=against,
        proposed=ours,
        slices=slices,
        side_by_side=len(expand_groups(listed(dataset))) > 1,
    )
    chosen = view.select(stored_leaderboards(open_store(out, shipped), listed(dataset), listed(tasks), protocol))
    tables = [*map(overall_table, overall_rankings(chosen, view))] if overall else leaderboard_tables(chosen, view)
    return FORMATS["latex"](tables)


def results(
    *,
    dataset: Names | None = None,
    tasks: str | Sequence[str] = (),
    protocol: ProtocolLike | None = None,
    models: str | Sequence[str] = (),
    metrics: str | Metric | Sequence[str | Metric] = (),
    by_fold: bool = False,
    shipped: bool = False,
    out: str | Path = "results",
) -> pd.DataFrame:
    """The stored results as one long table, for your own analysis.

    Args:
        by_fold: Give each fold a row of its own. Otherwise several folds are pooled, and their `fold` is missing. The
            other arguments are those of `leaderboard`.

    >>> _ = api.run("frequency", dataset="demo", tasks="next")
    >>> results(metrics="map@5").columns.tolist()
    ['dataset', 'protocol', 'task', 'fold', 'model', 'label', 'seed', 'metric', 'value', 'board']
    """
    view = View(models=listed(models), metrics=_metrics(metrics))
    chosen = view.select(stored_leaderboards(open_store(out, shipped), listed(dataset), listed(tasks), protocol))
    table = long_table(chosen, by_fold)
    if view.metrics:
        table = table[table["metric"].isin([metric.name for metric in view.metrics])]
    return table.reset_index(drop=True)


def compare(
    a: str,
    b: str,
    *,
    dataset: Names | None = None,
    tasks: str | Sequence[str] = (),
    protocol: ProtocolLike | None = None,
    metric: str | Metric | None = None,
    shipped: bool = False,
    out: str | Path = "results",
) -> pd.DataFrame:
    """The row `a` less the row `b`, with its interval and p-value. The arguments are those of `leaderboard`.

    Returns:
        A row for all targets and for each slice, on each leaderboard that has both.

    >>> _ = api.run(["frequency", "popularity"], dataset="demo", tasks="next")
    >>> bool(compare("frequency", "popularity").loc[0, "p_adjusted"] < 0.05)
    True
    """
    leaderboards = stored_leaderboards(open_store(out, shipped), listed(dataset), listed(tasks), protocol)
    _, records = compare_rows(leaderboards, a, b, find_metric(metric) if metric else None)
    return pd.DataFrame(records)


def predictions(
    model: ModelLike,
    *,
    dataset: str | Path | None = None,
    task: str | None = None,
    protocol: ProtocolLike | None = None,
    seed: int = 0,
    out: str | Path = "results",
) -> pd.DataFrame:
    """The lists that `run` kept with `save_top`, with the data's own ids.

    Args:
        model: A stored row's title, or the name, file or class that was run.
        dataset: Its dataset, if it has lists on several.
        task: `next` or `topk`. If it has lists for both, `next` is the default.
        protocol: Its protocol, if it has lists under several.

    Returns:
        A row for each test query and rank, with `query`, `user`, `rank`, `poi`, `score` and `hit`. In `next` it also
        has the query's `target`, and its `target_rank`, which is infinite for a target outside the catalogue.

    >>> _ = api.run("markov", dataset="demo", tasks="next", save_top=5)
    >>> wrong = predictions("markov").query("rank == 1 and not hit")
    >>> bool((wrong["poi"] != wrong["target"]).all())
    True
    """
    store = Store(out)
    name = str(model) if isinstance(model, str | Path) else find_model(model).name
    return saved_predictions(store, stored_leaderboards(store, listed(dataset), listed(task), protocol), name, seed)


def report(
    *,
    dataset: Names | None = None,
    tasks: str | Sequence[str] = (),
    protocol: ProtocolLike | None = None,
    shipped: bool = False,
    to: str | Path | None = None,
    out: str | Path = "results",
) -> dict[str, Path]:
    """Write the HTML report. The arguments are those of `leaderboard`.

    Args:
        to: The page. By default it is `report.html` in `out`.

    Returns:
        The paths of the `page`, and of the folder of its `figures`.

    >>> report(shipped=True)["page"]  # doctest: +SKIP
    """

    store = open_store(out, shipped)
    leaderboards = View().select(stored_leaderboards(store, listed(dataset), listed(tasks), protocol))
    page = Path(to or store.root / "report.html").expanduser()
    figures = page.with_name("figures")
    write_report(store, leaderboards, page, figures)
    return {"page": page, "figures": figures}


def _metrics(wanted: str | Metric | Sequence[str | Metric]) -> list[BaseMetric]:
    return [find_metric(each) for each in ([wanted] if isinstance(wanted, str | Metric) else wanted)]
