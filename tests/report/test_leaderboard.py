from dataclasses import replace

import pytest

from bench import api
from bench.errors import InputError
from bench.report.captions import hardware_of
from bench.report.console import make_console
from bench.report.leaderboard import make_leaderboard
from bench.report.leaderboard_tables import leaderboard_tables
from bench.report.terminal import show_in_terminal
from bench.report.view import View
from bench.run.store import Store


def test_a_row_stands_at_what_was_asked_for_last_and_never_at_its_best(town_csv):
    good = api.run("markov", dataset=town_csv)["mrr"].item()
    bad = api.run("markov", dataset=town_csv, settings={"half_life_days": 0.001})["mrr"].item()
    assert bad < good
    assert api.leaderboard()[["mrr", "note"]].to_numpy().tolist() == [[bad, "half_life_days=0.001"]]
    api.run("markov", dataset=town_csv, settings={"half_life_days": 0.001}, label="hasty")
    api.run("markov", dataset=town_csv)
    assert api.leaderboard()[["label", "mrr"]].to_numpy().tolist() == [["", good], ["hasty", bad]]


def test_only_seeds_are_pooled_and_other_queries_get_another_board(town_csv):
    seeds = api.run("fpmc", dataset=town_csv, settings={"epochs": 1}, seeds=3)["mrr"]
    (row,) = api.leaderboard().to_dict("records")
    assert (row["seeds"], row["mrr"], row["spread"]["mrr"]) == (
        3,
        pytest.approx(seeds.mean()),
        pytest.approx(seeds.std()),
    )
    api.run("frequency", dataset=town_csv, target_time=True)
    assert api.leaderboard()["board"].nunique() == 2
    store = Store("results")
    one, other = store.test_sets()
    with pytest.raises(InputError, match="scored on other queries"):
        make_leaderboard(one, store.results(one) + store.results(other))


def test_the_table_keeps_text_as_text_and_numbers_whole(town_csv, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    mrr = api.run("frequency", dataset=town_csv, tasks="next", label="[red]:smile:[/x]")["mrr"].item()
    (test_set,) = Store("results").test_sets()
    (result,) = Store("results").results(test_set)
    leaderboard = make_leaderboard(test_set, [replace(result, code="old", published={"mrr": 0.1234})])
    show_in_terminal(make_console(), *leaderboard_tables([leaderboard], View()))
    printed = capsys.readouterr().out
    ceiling = f"{test_set.reachable.mean():.4f}"
    for part in ("frequency ([red]:smile:[/x])", f"{mrr:.4f}", "0.1234", ceiling, "older code", "--protocol published"):
        assert part in printed


def test_the_footer_names_the_rows_that_ran_on_other_hardware(town_csv):
    api.run(["frequency", "markov", "popularity"], dataset=town_csv, tasks="next")
    (test_set,) = Store("results").test_sets()
    results = [
        replace(each, hardware="a GPU" if each.model == "markov" else "two cores")
        for each in Store("results").results(test_set)
    ]
    (table,) = leaderboard_tables([make_leaderboard(test_set, results)], View())
    assert "Timed on two cores; markov on a GPU." in " ".join(table.footer)


@pytest.mark.parametrize(
    ("seeds", "seconds", "crowded", "hardware"),
    [
        ([(90, True, "1 thread"), (10, False, "2 threads"), (20, False, "2 threads")], 15, False, "2 threads"),
        ([(10, False, "2 threads"), (1, False, "a GPU"), (20, False, "2 threads")], 15, False, "2 threads"),
        ([(30, True, "1 thread"), (40, True, "1 thread"), (50, True, "1 thread")], 40, True, "1 thread"),
    ],
)
def test_costs_pool_only_seeds_that_were_timed_alike_and_metrics_pool_all(town_csv, seeds, seconds, crowded, hardware):
    api.run("frequency", dataset=town_csv, tasks="next")
    (test_set,) = Store("results").test_sets()
    (result,) = Store("results").results(test_set)
    results = [
        replace(result, seed=seed, metrics={"mrr": seed / 10}, fit_seconds=fit, beside_others=beside, hardware=where)
        for seed, (fit, beside, where) in enumerate(seeds)
    ]
    (row,) = make_leaderboard(test_set, results).rows
    assert (row.mean("fit_seconds"), row.beside_others, hardware_of([row])) == (seconds, crowded, hardware)
    assert row.mean("mrr") == pytest.approx(0.1)
