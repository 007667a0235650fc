import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.audit.town import planted_town
from bench.errors import InputError
from bench.protocol import VALIDATION, Rows
from bench.protocol.problem import make_problem
from bench.protocol.registry import choose_protocol
from bench.protocol.tasks import NEXT
from support import DAY, HOUR, dataset_of, split_of

LOOSE = choose_protocol(min_poi_checkins=1)
ROWS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 6), st.integers(0, 25)), min_size=1, max_size=80)


def parts_of(rows, name):
    """What the protocol's filters leave of the rows, and the parts that it gives those."""
    selection = Rows(dataset_of(rows), NEXT)
    protocol = choose_protocol(name).applied_to(selection.dataset, NEXT)
    for apply_filter in protocol.filters:
        apply_filter(selection)
    return selection, protocol.split(selection)


@settings(derandomize=True, deadline=None, database=None)
@given(ROWS, st.randoms())
def test_cuts_follow_time_counts_add_up_and_file_order_is_irrelevant(rows, random):
    log = dataset_of(rows).log
    assert log.digest == dataset_of(random.sample(rows, len(rows))).log.digest
    (selection, part), times = parts_of(rows, "strict"), sorted(time for _, _, time in set(rows))
    assert selection.time.tolist() == times
    assert selection.steps[0].dropped + len(times) == len(rows)
    cuts = times[int(0.8 * len(times) + 1e-9)], times[int(0.9 * len(times) + 1e-9)]
    assert part.tolist() == [(time >= cuts[0]) + (time >= cuts[1]) for time in times]


def test_visits_one_second_apart_keep_their_order():
    rows = [("a", f"p{99 - second}", 1_700_000_000 + second) for second in range(20)]
    assert np.diff(split_of(dataset_of(rows), LOOSE, "next").log.time).tolist() == [1] * 19


def test_the_catalogue_comes_from_training_rows():
    train = [("a", "often", lat, kind) for lat, kind in [(1, "Bar"), (2, "Pub"), (9, "Pub")]]
    train += [("a", "also", 5, "Bar")] * 3 + [("a", "rare", 7, "Bar")] * 2
    rows = pd.DataFrame(
        [*train, ("a", "rare", 7, "Zoo"), ("new", "often", 50, "Bar")], columns=["user", "poi", "lat", "category"]
    )
    log = split_of(dataset_of(rows.assign(time=range(10), lon=1)), choose_protocol(min_poi_checkins=3), "next").log
    often = log.poi[0]
    assert log.n_pois == 2
    assert (log.catalogue.lat[often], log.catalogue.category_names[log.catalogue.category[often]]) == (2, "Pub")
    assert (log.poi[8], log.lat[8], log.category[8]) == (log.n_pois, 7, log.n_categories)
    assert (log.n_users, log.user[9]) == (1, 1)


@pytest.mark.parametrize("task", ["next", "topk"])
def test_later_rows_change_nothing_that_training_sees(town, task):
    split, train = town[task].split, town[task].train
    noisy = make_problem(
        planted_town(split.log.time[split.first_row(VALIDATION)]), choose_protocol(min_poi_checkins=2), task
    )
    assert (noisy.split.log.poi != split.log.poi).any()
    for name in ("user", "poi", "category", "time", "lat", "friends"):
        np.testing.assert_array_equal(getattr(noisy.train, name), getattr(train, name))
    np.testing.assert_array_equal(noisy.train.catalogue.lat, train.catalogue.lat)
    assert train.poi.base is None
    assert not train.poi.flags.writeable


def test_pipeline_s_drops_rare_then_isolated_rows_and_keeps_duplicates():
    rows = [("a", "x", hour * HOUR) for hour in range(12)] + [("a", "x", 0), ("a", "rare", 1), ("a", "x", 9 * DAY)]
    selection, part = parts_of([*rows, ("b", "x", 5)], "published")
    assert [step.dropped for step in selection.steps] == [1, 1, 1]
    assert part.tolist() == [0] * 11 + [1, 2]


@pytest.mark.parametrize(
    ("rows", "protocol", "task", "message"),
    [
        ([("a", "x", 1), ("a", "y", 2)], LOOSE, "next", "too small to split: the validation part"),
        ([("a", number, 7) for number in range(50)], LOOSE, "next", "the training part"),
        ([("a", number, number) for number in range(50)], choose_protocol(), "next", "Lower --min-poi-checkins"),
        (
            [("a", number % 2, number) for number in range(50)],
            LOOSE,
            "topk",
            "validation split .* is empty .* --task next",
        ),
        (
            [("a", number, number) for number in range(50)],
            choose_protocol("published", 1),
            "next",
            "no check-in is left",
        ),
    ],
)
def test_an_empty_split_is_explained(rows, protocol, task, message):
    with pytest.raises(InputError, match=message):
        make_problem(dataset_of(rows), protocol, task)
