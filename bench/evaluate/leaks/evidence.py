"""Judging the guard's scores, and saying which query gave a model away."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bench.errors import LeakError
from bench.evaluate.leaks.cuts import Cut
from bench.evaluate.leaks.order import find_swap, rank_of, ranks_within, singles_out
from bench.protocol.evaluation_set import EvaluationSet
from bench.protocol.problem import Problem
from bench.protocol.rows import PART_NAMES

BATCH_ROUNDING = 2**-5
"""A batch of another size is rounded otherwise, which in bfloat16 moves a score by this share of itself."""
_CHANCE = 1e-5
_READS_LATER_ROWS = "it reads check-ins past a query's cut-off."
_READS_OTHER_QUERIES = "its answer depends on the other queries that it is asked, which give later check-ins away."


@dataclass(frozen=True, eq=False)
class Probe:
    """The scores of one cut's queries, asked alike on the cut log and on the whole one."""

    cut: Cut
    without_future: np.ndarray
    with_future: np.ndarray


@dataclass(frozen=True)
class Evidence:
    problem: Problem
    evaluation_set: EvaluationSet
    part: int

    def compare_logs(self, probes: list[Probe]) -> None:
        """The order of the candidates must be the same on both logs, but for rounding."""
        ranks = {}
        for query, blind, seeing in self._rows(probes):
            target = int(self.evaluation_set.poi[query])
            if swap := find_swap(seeing, blind):
                is_gain = target < len(blind) and rank_of(seeing, target) < rank_of(blind, target)
                moved = target if is_gain else swap[0]
                raise self._moved(query, moved, rank_of(seeing, moved), rank_of(blind, moved))
            if target < len(blind):
                ranks[query] = rank_of(seeing, target), rank_of(blind, target)
                if ranks[query][0] < ranks[query][1] and singles_out(seeing, blind, target):
                    raise self._moved(query, target, *ranks[query])
        if (gained := self._favoured(ranks)) is not None:
            raise self._moved(gained, int(self.evaluation_set.poi[gained]), *ranks[gained])

    def compare_with_run(self, probes: list[Probe], real_ranks: np.ndarray, is_random: bool) -> None:
        """The targets must stand in the real run, among all the other queries, where they stood on the cut log."""
        ranks = {}
        for query, scores, _ in self._rows(probes):
            target = int(self.evaluation_set.poi[query])
            real = int(real_ranks[query])
            if target == len(scores):
                continue
            ranked = np.delete(np.arange(len(scores)), self.evaluation_set.left_out(np.array([query])).indices)
            blind = scores[ranked]
            position = int(np.searchsorted(ranked, target))
            ranks[query] = real, rank_of(blind, position)
            if real != ranks[query][1] and not is_random:
                best, worst = ranks_within(blind, position, BATCH_ROUNDING)
                if not best <= real <= worst:
                    raise self._moved_in_run(query, *ranks[query])
        if (gained := self._favoured(ranks)) is not None:
            raise self._moved_in_run(gained, *ranks[gained])

    def raised(self, cut: Cut, position: int, error: Exception) -> str:
        return (
            f"{_READS_LATER_ROWS} {self._query(int(cut.queries[position]))} is answered from the whole log, but once "
            f"the rows that it may not see are removed, it raises {type(error).__name__}: {error}"
        )

    def swapped_pairs(self, first: tuple[int, int], second: tuple[int, int]) -> LeakError:
        split = self.problem.split
        one, other = (
            f"user {split.log.vocabulary.user_ids[user]} at POI {split.log.vocabulary.poi_ids[poi]}"
            for user, poi in (first, second)
        )
        return LeakError(
            f"its score of a pair depends on the other pairs that it is asked, which give the label away. Among all "
            f"test pairs, {one} scores above {other}. Asked apart, they stand the other way round."
        )

    def _rows(self, probes: list[Probe]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for probe in probes:
            yield from zip(probe.cut.queries.tolist(), probe.without_future, probe.with_future, strict=True)

    def _favoured(self, ranks: dict[int, tuple[int, int]]) -> int | None:
        """A query whose target gained, if targets gain too often for chance. Rounding breaks ties either way."""
        gains = [query for query, (seeing, blind) in ranks.items() if seeing < blind]
        losses = [query for query, (seeing, blind) in ranks.items() if seeing > blind]
        # The same place may be rounded alike in all its queries, so it counts once.
        won, lost = (len(set(self.evaluation_set.poi[queries].tolist())) for queries in (gains, losses))
        chance = sum(math.comb(won + lost, fewer) for fewer in range(lost + 1)) / 2 ** (won + lost)
        if chance >= _CHANCE:
            return None
        return max(gains, key=lambda query: ranks[query][1] / ranks[query][0])

    def _moved(self, query: int, poi: int, seeing: int, blind: int) -> LeakError:
        role = "its target, POI" if poi == self.evaluation_set.poi[query] else "POI"
        poi_id = self.problem.split.log.vocabulary.poi_ids[poi]
        change = f"at {blind:,}" if blind != seeing else "among other places"
        return LeakError(
            f"{_READS_LATER_ROWS} {self._query(query)} ranks {role} {poi_id} at {seeing:,} "
            f"with the whole log, and {change} once the rows that it may not see are removed."
        )

    def _moved_in_run(self, query: int, real: int, apart: int) -> LeakError:
        target = self.problem.split.log.vocabulary.poi_ids[self.evaluation_set.poi[query]]
        return LeakError(
            f"{_READS_OTHER_QUERIES} {self._query(query)} ranks its target, POI {target}, at {real:,} among all "
            f"queries, and at {apart:,} when no later one is asked."
        )

    def _query(self, query: int) -> str:
        queries = self.evaluation_set.queries
        user = self.problem.split.log.vocabulary.user_ids[queries.user[query]]
        last = queries.last[query]
        when = str(queries.log.time[last].astype("datetime64[s]")).replace("T", " ")
        return f"The {PART_NAMES[self.part]} query of user {user} after row {last:,} ({when} UTC)"
