import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest

from bench import api
from bench.report.figures.canvas import canvas, label_points, settle
from bench.report.figures.leaderboards import pairwise_outcomes, pareto_front
from bench.report.stored import stored_leaderboards
from bench.run.store import Store
from support import ROOT, bench_json

AWKWARD = "<script>alert(1)</script> $\\x$"


@pytest.fixture(scope="module")
def stored(town_csv, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    api.tune("markov", dataset=town_csv, trials=3, out=out)
    api.run(["markov", "popularity", "hgl", "s2dcrec"], dataset=town_csv, tasks="next", settings={"epochs": 1}, out=out)
    api.run("frequency", dataset=town_csv, label=AWKWARD, out=out)
    api.sweep("markov", {"smoothing": [1, 2]}, dataset=town_csv, out=out)
    api.ablate("hgl", dataset=town_csv, seeds=1, settings={"epochs": 1}, out=out)
    api.report(out=out)
    return out


def test_the_page_has_every_part_and_each_figure_is_saved(stored):
    page = (stored / "report.html").read_text("utf-8")
    for part in (
        "Cold start",
        "Tuning",
        "Inside hgl",
        "graph of each view",
        "Sweep of markov",
        "Ablation of hgl",
        "Hardware",
    ):
        assert part in page
    assert "<script>alert" not in page
    files = list((stored / "figures").iterdir())
    assert len({path.stem for path in files}) == len(files) / 2 == page.count("<img")
    assert all(
        any(kind in path.stem for path in files) for kind in ("cost", "pairs", "curves", "case", "embeddings", "data")
    )


def test_the_case_study_holds_attention_that_adds_up_and_no_position(stored, town):
    (leaderboard,) = stored_leaderboards(Store(stored), [], ["next"], None)
    facts, case = Store(stored).exhibits(leaderboard.test_set, leaderboard.find("hgl").first)
    assert facts["rows"]["regions"]["count"] * facts["rows"]["regions"]["mean members"] == pytest.approx(
        len(town["next"].train)
    )
    assert [sum(layer["weights"]) for layer in case["layers"][:3]] == pytest.approx([1, 1, 1], abs=1e-5)
    trajectory = case["layers"][3]
    assert (trajectory["role"], trajectory["east"][-1], trajectory["north"][-1]) == ("trajectory", 0, 0)


def test_pairs_have_the_direction_of_their_gap(stored):
    (leaderboard,) = stored_leaderboards(Store(stored), [], ["next"], None)
    outcomes, last = pairwise_outcomes(leaderboard), leaderboard.rows.index(leaderboard.find("popularity"))
    assert (outcomes[0, last], outcomes[last, 0], outcomes[0, 1]) == (1, -1, 0)


def test_pareto_front_by_hand():
    assert pareto_front(np.array([1, 2, 2, 3, 9, 1]), np.array([0.2, 0.1, 0.5, 0.5, 0.6, 0.1])).tolist() == [0, 2, 4]


def test_labels_of_25_crowded_points_do_not_overlap():
    figure, (axes,) = canvas(4.9, 4.1)
    points = np.random.default_rng(0).normal(0, 1, (25, 2)) ** 3
    axes.scatter(*points.T)
    settle(figure)
    label_points(axes, points, [f"model{at}" for at in range(25)], ["black"] * 25)
    figure.draw_without_rendering()
    boxes = [text.get_bbox_patch().get_window_extent() for text in axes.texts]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_a_single_result_of_format_1_is_enough():
    shutil.copytree(ROOT / "tests/run/format-1", "results")
    assert "No other model has been run." in Path(bench_json("report", "--task", "next")["page"]).read_text("utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser(stored):
    playwright = pytest.importorskip("playwright.sync_api")
    address, events = (stored / "report.html").as_uri(), []
    with playwright.sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        for event in ("console", "pageerror", "dialog", "request"):
            page.on(event, lambda item: events.append(getattr(item, "url", item)))
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            boxes = page.evaluate(
                "[...document.querySelectorAll('.card, h1, h2, figure, .part > .scroll, summary')]"
                ".map(each => each.getBoundingClientRect().toJSON())"
            )
            for one, other in itertools.combinations(boxes, 2):
                assert any(
                    min(one[b], other[b]) - max(one[a], other[a]) < 1 for a, b in (("left", "right"), ("top", "bottom"))
                )
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 200)")
        table = page.locator("table").first
        for descending in (True, False):
            table.get_by_role("button", name="acc@10").click()
            values = [float(text.rstrip("†")) for text in table.locator("tbody td:nth-of-type(6)").all_inner_texts()]
            assert (len(set(values)), values) == (5, sorted(values, reverse=descending))
        assert any(AWKWARD in text for text in table.locator("tbody th").all_text_contents())
    assert [event for event in events if not str(event).startswith("data:")] == [address]
