"""The pictures of the README and the manual, drawn as the report draws them."""

from bench.report.figures.canvas import Plot
from bench.report.figures.exhibits import exhibit_plot
from bench.report.figures.leaderboards import leaderboard_plots
from bench.report.leaderboard import Leaderboard
from bench.run.shipped import shipped_store

from .shipped import board


def figures() -> dict[str, Plot]:
    return {
        "accuracy-against-cost.png": leaderboard_plots(board("next"))[0],
        "s2dcrec-embeddings.png": _exhibit(board("topk", "published"), "s2dcrec", "embeddings"),
        "hgl-case-study.png": _exhibit(board("next", dataset="demo"), "hgl", "case"),
    }


def _exhibit(leaderboard: Leaderboard, model: str, kind: str) -> Plot:
    exhibits = shipped_store().exhibits(leaderboard.test_set, leaderboard.find(model).first)
    return exhibit_plot(kind, model, next(each for each in exhibits if each["kind"] == kind))
