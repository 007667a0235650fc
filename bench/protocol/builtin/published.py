"""The papers' own filters and splits, which differ by task and by dataset."""

from dataclasses import replace

import numpy as np

from bench.data.datasets import Dataset
from bench.kit.checkins import previous_rows, trajectory_openers
from bench.protocol.protocol import Protocol, Targets
from bench.protocol.rows import PART_NAMES, Rows, cut_by_time, group_sizes
from bench.protocol.tasks import Task

_MIN_CHECKINS = 10
_MIN_TRAJECTORY = 3
_REPEAT_SECONDS = 600
_UNSEEN = "It drops users and POIs that were not seen in training."


def adapt(protocol: Protocol, dataset: Dataset, task: Task) -> Protocol:
    if task.asks_for_new_pois:
        return protocol
    if dataset.pipeline == "GETNext":
        # A reconstruction of the steps behind the NYC files released with GETNext (Yang et al., SIGIR 2022).
        filters = (_drop_quick_returns, _drop_rare, _drop_short_trajectories)
        return replace(
            protocol, method="GETNext's pipeline", filters=filters, split=_split_as_getnext, looks_ahead=True
        )
    # The steps of STHGCN (Yan et al., SIGIR 2023). Like the original, they keep duplicate rows.
    return replace(
        protocol, method="STHGCN's pipeline", filters=(_drop_rare,), split=_split_as_sthgcn, looks_ahead=True
    )


def _split_for_new_pois(rows: Rows) -> np.ndarray:
    return cut_by_time(rows.time, [len(rows) * 7 // 10, len(rows) * 8 // 10])


def _split_as_getnext(rows: Rows) -> np.ndarray:
    part = cut_by_time(rows.time, [len(rows) * 8 // 10, len(rows) * 9 // 10])
    is_short = group_sizes(_trajectories(rows) * len(PART_NAMES) + part) < _MIN_TRAJECTORY
    rows.drop("pieces of under 3 check-ins at a cut", is_short)
    return part[~is_short]


def _split_as_sthgcn(rows: Rows) -> np.ndarray:
    part = cut_by_time(rows.time, [len(rows) * 8 // 10, len(rows) * 9 // 10])
    is_alone = group_sizes(_trajectories(rows)) < 2
    rows.drop("check-ins with no other within 24 hours", is_alone)
    return part[~is_alone]


def _drop_quick_returns(rows: Rows) -> None:
    previous = previous_rows(rows.user)
    poi = rows.poi
    time = rows.time
    is_return = (previous >= 0) & (poi == poi[previous]) & (time - time[previous] <= _REPEAT_SECONDS)
    rows.drop("repeats of the user's last POI within 10 minutes", is_return)


def _drop_rare(rows: Rows) -> None:
    rows.drop("POIs with under 10 check-ins", group_sizes(rows.poi) < _MIN_CHECKINS)
    rows.drop("users with under 10 check-ins", group_sizes(rows.user) < _MIN_CHECKINS)


def _drop_short_trajectories(rows: Rows) -> None:
    rows.drop("trajectories of under 3 check-ins", group_sizes(_trajectories(rows)) < _MIN_TRAJECTORY)


def _trajectories(rows: Rows) -> np.ndarray:
    """A number for each row's trajectory."""
    opens = trajectory_openers(previous_rows(rows.user), rows.time)
    by_user = np.argsort(rows.user, kind="stable")
    number = np.empty(len(opens), np.int64)
    number[by_user] = np.cumsum(opens[by_user]) - 1
    return number


PUBLISHED = Protocol(
    name="published",
    summary="The papers' filters and splits, for comparison with their figures",
    method="70/10/20 by time",
    split=_split_for_new_pois,
    adapt=adapt,
    targets=Targets(first_of_trajectory=False, only_last_of_trajectory=True, unseen=False),
    min_poi_checkins=1,
    caveats={
        "next": "It drops targets that were not seen in training.",
        "topk": _UNSEEN,
        "ctr": _UNSEEN,
    },
    keeps_undated_friends=True,
    follows_from_checkins=True,
    is_as_in_papers=True,
)
