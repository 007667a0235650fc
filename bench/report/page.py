"""The report: one HTML file that needs no network."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jinja2
from joblib import Parallel, delayed

from bench.cache import write_bytes
from bench.evaluate.metrics import PRIMARY
from bench.protocol.options import TASKS
from bench.report import captions
from bench.report.figures.boards import board_name, board_plots
from bench.report.figures.canvas import Plot
from bench.report.figures.exhibits import exhibit_plot, portrait_plot
from bench.report.figures.studies import study_plot, tuning_plot
from bench.report.findings import cold_start_sheet, facts_sheet, finding_of, published_sheet, setup_sheet
from bench.report.leaderboards import View, leaderboard_sheets
from bench.report.sheet import Sheet
from bench.report.standings import Standings
from bench.report.studies import studies_with_standings, study_sheets
from bench.run.machine import usable_threads
from bench.run.records import Board, Tuning, protocol_of
from bench.run.store import Store

_PLOTS_PER_PROCESS = 5


@dataclass(frozen=True)
class Part:
    title: str
    sheets: Sequence[Sheet] = ()
    plots: Sequence[Plot] = ()
    is_folded: bool = False


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    subtitle: str = ""
    parts: list[Part] = field(default_factory=list)


def write_report(store: Store, tables: Sequence[Standings], to: Path, figures: Path) -> None:
    """`figures` gets each figure as PDF and PNG."""
    tunings = store.tunings()
    sections = [_board_section(store, standings, tunings) for standings in tables]
    shown = {(each.board.dataset, each.board.protocol) for each in tables}
    studies = [
        Part(
            f"{study.kind.capitalize()} of {study.model}",
            study_sheets(study, found),
            [study_plot(study, each) for each in found],
        )
        for study, stored in studies_with_standings(store)
        if (found := [each for each in stored if (each.board.dataset, each.board.protocol) in shown])
    ]
    sections += [Section("studies", "Studies", "Ablations and sweeps.", studies)] * bool(studies)
    sections.append(
        Section(
            "setup", "Data and setup", parts=[*_portraits(store, tables), Part("What was run", [setup_sheet(tables)])]
        )
    )

    images = _draw([plot for section in sections for part in section.parts for plot in part.plots], figures)
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    findings = [
        (section.anchor, section.title, finding_of(each)) for section, each in zip(sections, tables, strict=False)
    ]
    datasets = list(dict.fromkeys(captions.dataset_title(each.board) for each in tables))
    page = environment.get_template("page.html").render(
        sections=sections, findings=findings, datasets=datasets, images=images
    )
    write_bytes(to, page.encode())


def _draw(plots: list[Plot], folder: Path) -> dict[Plot, str]:
    """Each PNG in Base64. Drawing is most of the report's time, so many figures are shared among processes."""
    jobs = max(min(usable_threads(), len(plots) // _PLOTS_PER_PROCESS), 1)
    files = Parallel(jobs)(delayed(plot.save)(folder.resolve()) for plot in plots)
    return {plot: base64.b64encode(file).decode() for plot, file in zip(plots, files, strict=True)}


def _board_section(store: Store, standings: Standings, tunings: Sequence[Tuning]) -> Section:
    board, name = standings.board, board_name(standings.board)
    (sheet,) = leaderboard_sheets([standings], View())

    def brief(view: View) -> list[Sheet]:
        """Without the words that stand under the leaderboard already."""
        (found,) = leaderboard_sheets([standings], view)
        lines, legend = (
            [replace(line, note="") for line in found.lines],
            captions.explanations([each.title for each in found.columns]),
        )
        return [replace(found, title="", lines=lines, legend=legend, footer=())] if found.columns else []

    parts = [Part("Leaderboard", [replace(sheet, title="")], board_plots(standings))]
    if published := published_sheet(standings):
        parts.append(Part("Beside the published figures", [published]))
    if board.slice_names:
        parts.append(Part(f"By slice: {PRIMARY[board.task]}", brief(View(slices=True)), is_folded=True))
        parts.append(Part("Cold start: the least and most active users", [cold_start_sheet(standings)], is_folded=True))
    parts.append(Part("Beyond accuracy", brief(View(beyond=True)), is_folded=True))
    if own := list({each.title: each for each in tunings if _is_for(each, standings)}.values()):
        parts.append(Part("Tuning", plots=[tuning_plot(name, own)]))
    for row in standings.rows:
        exhibits, title = store.exhibits(board, row.first), row.first.title
        sheets = [facts_sheet(each) for each in exhibits if each["kind"] == "facts"]
        drawn = [each for each in exhibits if each["kind"] != "facts"]
        plots = [exhibit_plot(f"{name}-{title}-{each['kind']}-{at}", title, each) for at, each in enumerate(drawn, 1)]
        parts.append(Part(f"Inside {title}", sheets, plots, is_folded=True))
    title = captions.board_title(board)
    return Section(f"board-{board.id}", title, TASKS[board.task], [part for part in parts if part.sheets or part.plots])


def _is_for(tuning: Tuning, standings: Standings) -> bool:
    """It is a study of the board's own question, or the one behind a row's defaults."""
    board, used = standings.board, (row.first.tuning.get("study") for row in standings.rows)
    same_question = (tuning.data_digest, tuning.task) == (board.data_digest, board.task)
    return same_question and (protocol_of(tuning) == protocol_of(board) or tuning.study in used)


def _portraits(store: Store, tables: Sequence[Standings]) -> list[Part]:
    found: dict[tuple[str, str], tuple[Board, Any]] = {}
    for board in (each.board for each in tables):
        if portrait := store.portrait(board):
            found.setdefault((board.data_digest, board.pipeline), (board, portrait))
    return [
        Part(f"{captions.dataset_title(board)}: {board.pipeline}", plots=[portrait_plot(board_name(board), portrait)])
        for board, portrait in found.values()
    ]
