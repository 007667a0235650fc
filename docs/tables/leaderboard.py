"""Tables of where the models stand."""

from bench.protocol.tasks import TASKS
from bench.report.leaderboard import Leaderboard
from bench.report.verdicts import TIED, judge

from .shipped import HGL_COLUMNS, Table, board, gap_cells, gaps, test_sets, worded

_QUESTIONS = {"next": "Next check-in, MRR", "topk": "New places, Recall@20", "ctr": "Visit or not, AUC"}
_IN_HEADLINE = ("haunt", "frequency", "hgl", "s2dcrec")
_S2DCREC_COLUMNS = {"AUC": ("ctr", "auc"), "F1": ("ctr", "f1"), "HR@10": ("topk", "hr@10")}


def headline() -> Table:
    """The two best of each task, both papers' models, and the plainest baseline."""
    figures = {task: judge(board(task), TASKS[task].primary).figures for task in _QUESTIONS}
    chosen = {row.first.title for task in _QUESTIONS for row in board(task).rows[:2]} | set(_IN_HEADLINE)

    def cell(task: str, model: str) -> str:
        if not (figure := figures[task].get(model)):
            return ""
        return f"**{figure.value:.3f}**" if figure.place == 1 else f"{figure.value:.3f}{TIED * bool(figure.mark)}"

    return [
        {"Model": f"`{model}`"} | {title: cell(task, model) for task, title in _QUESTIONS.items()}
        for model in dict.fromkeys(model for each in figures.values() for model in each)
        if model in chosen
    ]


def haunt() -> Table:
    return [_against_the_best_other(each) for each in test_sets() if each.find("haunt")]


def _against_the_best_other(leaderboard: Leaderboard) -> dict[str, str]:
    board, own, metric = leaderboard.test_set, leaderboard.find("haunt"), leaderboard.task.primary
    others = [row for row in leaderboard.rows if row is not own]
    gap = gaps(leaderboard, own, others, metric)[0]
    known = ", target time known" if board.target_time else ""
    return {
        "Board": f"`{board.dataset}`, {board.protocol}, `{board.task}`{known}",
        "Haunt": f"{own.mean(metric):.4f}",
        "Best other": f"`{others[0].first.title}` {others[0].mean(metric):.4f}",
        **gap_cells(gap),
        "Outcome": worded(gap, "wins", "loses", "ties"),
    }


def beside_papers(columns: dict[str, tuple[str, str]], target_time: bool = False) -> Table:
    """Each cell is the paper's figure, ours under its protocol, and, unless the time is known, ours under `strict`."""

    def cell(title: str, task: str, metric: str) -> str:
        published = board(task, "published", target_time=target_time).find(title)
        values = [published.first.published.get(metric), published.mean(metric)]
        if not target_time:
            values.append(next((row.mean(metric) for row in board(task).rows if row.first.title == title), None))
        return " / ".join("–" if value is None else f"{value:.3f}" for value in values)

    first_task = next(iter(columns.values()))[0]
    return [
        {"Model": f"`{row.first.title}`"}
        | {name: cell(row.first.title, *column) for name, column in columns.items()}
        | ({} if target_time else {"Departures": row.first.note})
        for row in board(first_task, "published", target_time=target_time).rows
    ]


TABLES = {
    "headline": headline,
    "haunt": haunt,
    "s2dcrec paper": lambda: beside_papers(_S2DCREC_COLUMNS),
    "hgl paper": lambda: beside_papers(HGL_COLUMNS),
    "target time known": lambda: beside_papers({"Acc@1": ("next", "acc@1")} | HGL_COLUMNS, target_time=True),
}
