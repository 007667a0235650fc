"""The report: one HTML file that needs no network."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jinja2
from joblib import Parallel, delayed

from bench.cache import write_bytes
from bench.protocol.tasks import TASKS
from bench.report import captions
from bench.report.figures.canvas import Plot
from bench.report.figures.exhibits import dataset_statistics_plot, exhibit_plot
from bench.report.figures.leaderboards import figure_name, leaderboard_plots
from bench.report.figures.studies import study_plot, tuning_plot
from bench.report.findings import cold_start_table, facts_table, headline_of, published_table, setup_table
from bench.report.leaderboard import Leaderboard
from bench.report.leaderboard_tables import leaderboard_tables
from bench.report.studies import studies_with_leaderboards, study_tables
from bench.report.table import Table
from bench.report.view import View
from bench.run.machine import usable_threads
from bench.run.records import TestSet, Tuning, protocol_of
from bench.run.store import Store

_PLOTS_PER_PROCESS = 5


@dataclass(frozen=True)
class Part:
    title: str
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()
    is_folded: bool = False


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    subtitle: str = ""
    parts: list[Part] = field(default_factory=list)


def write_report(store: Store, leaderboards: Sequence[Leaderboard], to: Path, figures: Path) -> None:
    """`figures` gets each figure as PDF and PNG."""
    tunings = store.tunings()
    sections = [_test_set_section(store, leaderboard, tunings) for leaderboard in leaderboards]
    shown = {(each.test_set.dataset, each.test_set.protocol) for each in leaderboards}
    studies = [
        Part(
            f"{study.kind.capitalize()} of {study.model}",
            study_tables(study, found),
            [study_plot(study, each) for each in found],
        )
        for study, stored in studies_with_leaderboards(store)
        if (found := [each for each in stored if (each.test_set.dataset, each.test_set.protocol) in shown])
    ]
    if studies:
        sections.append(Section("studies", "Studies", "Ablations and sweeps.", studies))
    sections.append(
        Section(
            "setup",
            "Data and setup",
            parts=[*_dataset_parts(store, leaderboards), Part("What was run", [setup_table(leaderboards)])],
        )
    )

    images = _draw([plot for section in sections for part in section.parts for plot in part.plots], figures)
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    findings = [
        (section.anchor, section.title, headline_of(each))
        for section, each in zip(sections, leaderboards, strict=False)
    ]
    datasets = list(dict.fromkeys(captions.dataset_title(each.test_set) for each in leaderboards))
    page = environment.get_template("page.html").render(
        sections=sections, findings=findings, datasets=datasets, images=images
    )
    write_bytes(to, page.encode())


def _draw(plots: list[Plot], folder: Path) -> dict[Plot, str]:
    """Each PNG in Base64. Drawing is most of the report's time, so many figures are shared among processes."""
    jobs = max(min(usable_threads(), len(plots) // _PLOTS_PER_PROCESS), 1)
    files = Parallel(jobs)(delayed(plot.save)(folder.resolve()) for plot in plots)
    return {plot: base64.b64encode(file).decode() for plot, file in zip(plots, files, strict=True)}


def _test_set_section(store: Store, leaderboard: Leaderboard, tunings: Sequence[Tuning]) -> Section:
    test_set = leaderboard.test_set
    name = figure_name(leaderboard.test_set)
    (table,) = leaderboard_tables([leaderboard], View())

    def brief(view: View) -> list[Table]:
        """Without the words that stand under the leaderboard already."""
        (found,) = leaderboard_tables([leaderboard], view)
        lines = [replace(line, note="") for line in found.lines]
        legend = [text for text in found.legend if text not in table.legend]
        return [replace(found, title="", lines=lines, legend=legend, footer=())] if found.columns else []

    parts = [Part("Leaderboard", [replace(table, title="")], leaderboard_plots(leaderboard))]
    if published := published_table(leaderboard):
        parts.append(Part("Beside the published figures", [published]))
    if test_set.slice_names:
        parts.append(Part(f"By slice: {TASKS[test_set.task].primary}", brief(View(slices=True)), is_folded=True))
        parts.append(
            Part("Cold start: the least and most active users", [cold_start_table(leaderboard)], is_folded=True)
        )
    parts.append(Part("Beyond accuracy", brief(View(beyond=True)), is_folded=True))
    if own := list({each.title: each for each in tunings if _is_for(each, leaderboard)}.values()):
        parts.append(Part("Tuning", plots=[tuning_plot(name, own)]))
    for row in leaderboard.rows:
        exhibits = store.exhibits(test_set, row.first)
        title = row.first.title
        tables = [facts_table(each) for each in exhibits if each["kind"] == "facts"]
        drawn = [each for each in exhibits if each["kind"] != "facts"]
        plots = [exhibit_plot(f"{name}-{title}-{each['kind']}-{at}", title, each) for at, each in enumerate(drawn, 1)]
        parts.append(Part(f"Inside {title}", tables, plots, is_folded=True))
    title = captions.title_of(test_set)
    return Section(
        f"board-{test_set.id}", title, leaderboard.task.question, [part for part in parts if part.tables or part.plots]
    )


def _is_for(tuning: Tuning, leaderboard: Leaderboard) -> bool:
    """It is a study of the test set's own question, or the one behind a row's defaults."""
    test_set = leaderboard.test_set
    used = (row.first.tuning.get("study") for row in leaderboard.rows)
    same_question = (tuning.data_digest, tuning.task) == (test_set.data_digest, test_set.task)
    return same_question and (protocol_of(tuning) == protocol_of(test_set) or tuning.study in used)


def _dataset_parts(store: Store, leaderboards: Sequence[Leaderboard]) -> list[Part]:
    found: dict[tuple[str, str], tuple[TestSet, Any]] = {}
    for test_set in (each.test_set for each in leaderboards):
        if dataset_statistics := store.dataset_statistics(test_set):
            found.setdefault((test_set.data_digest, test_set.pipeline), (test_set, dataset_statistics))
    return [
        Part(
            f"{captions.dataset_title(test_set)}: {test_set.pipeline}",
            plots=[dataset_statistics_plot(figure_name(test_set), dataset_statistics)],
        )
        for test_set, dataset_statistics in found.values()
    ]
