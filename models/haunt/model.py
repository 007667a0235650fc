"""Counts of what a user and the crowd have done, weighed by a small network. It is poimark's own model.

Most check-ins are returns, so Haunt is given the counts that other models must learn. For a query it gathers
evidence from the rows before the cut-off, and learns only how to weigh it. It has no vector for any user or POI.

    P(i) = g · softmax(f(x))ᵢ              for one of the user's haunts, which are their most used places
    P(i) = (1 − g) · c · softmax(h(x))ᵢ    for a shortlisted place elsewhere
    P(i) = (1 − g) · qᵢ                    for any other

The gate g is the chance of a return, and is 0 in `topk`. q is a rough mixture of distance, popularity and where
others go. The shortlist is its top, and c is its mass there. In training, the softmax elsewhere runs over a priority
sample from q. `next` learns from every step of the training period, and `topk` from windows of it. Some steps
are given the time of the visit and some the user's position, so that one fit answers with these and without.

`habits.py`, `places.py` and `peers.py` gather the evidence. Haunt was developed on NYC.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from bench.kit import Checkins, Context, Queries
from bench.kit.ragged import Ragged
from bench.kit.training import NeuralModel

from . import reasons
from .candidates import ELSEWHERE_COLUMNS, HAUNT_COLUMNS, Candidates, Scout
from .network import Network
from .samples import make_samples
from .settings import HauntSettings


@dataclass(frozen=True, eq=False)
class _Gathered:
    """The candidates and evidence of one block of queries."""

    queries: Queries
    situation: Tensor
    haunts: Candidates
    elsewhere: Candidates
    rough_chances: np.ndarray


class Haunt(NeuralModel):
    settings: HauntSettings
    network: Network
    title = "Haunt"
    tasks = ("next", "topk", "ctr")
    version = 2
    reads_present = ("next",)
    cost = 60
    ablations: ClassVar = {f"w/o {group.replace('_', ' ')}": {group: False} for group in reasons.GROUPS}

    def fit(self, train: Checkins, context: Context) -> None:
        super().fit(train, context)
        del self._samples  # They are most of the memory.

    def build(self, train: Checkins, context: Context) -> nn.Module:
        self._rng = context.rng
        self._returns = context.task == "next"
        self._scout = Scout(train, self.settings, context.task)
        self._latest: tuple[Queries, list[_Gathered]] | None = None
        if not context.is_restoring:
            self._samples = make_samples(train, self._scout, self.settings, context)
        return Network(train, self.settings, self._returns)

    def batches(self, epoch: int) -> Sequence[np.ndarray]:
        count = len(self._samples.haunt)
        size = self.settings.batch_size
        if not self._returns:
            size = math.ceil(size / 4)  # A query of `topk` has several targets.
        return np.array_split(self._rng.permutation(count), math.ceil(count / size))

    def loss(self, batch: np.ndarray) -> Tensor:
        samples = self._samples.take(batch)
        tensor = self.network.tensor
        back, away = self.network(samples.queries, samples.situation, samples.haunts, samples.elsewhere)
        returned = (samples.haunts.pois.offsets[:-1] + samples.haunt)[samples.haunt >= 0]
        starts = samples.elsewhere.pois.offsets[:-1]
        found = Ragged.from_ranges(starts, starts + samples.targets)
        # Recall is a mean over users, so one with many targets must not outweigh the rest.
        weights = tensor(samples.targets[found.owner] ** -0.5).to(away)
        return -(back[tensor(returned)].sum() + away[tensor(found.values)] @ weights) / len(batch)

    def score(self, queries: Queries) -> np.ndarray:
        return np.concatenate([self._log_chances(block) for block in self._gather(queries)])

    def weigh_reasons(self, queries: Queries, query: np.ndarray, poi: np.ndarray) -> dict[str, np.ndarray]:
        weights = np.zeros((len(poi), len(reasons.GROUPS)))
        start = 0
        span = queries.log.n_pois
        for block in self._gather(queries):
            lists = [
                replace(each, evidence=each.evidence.float().requires_grad_())
                for each in (block.haunts, block.elsewhere)
            ]
            with torch.enable_grad():
                back, away, _ = self.network.logits(block.queries, block.situation, *lists)
                slopes = torch.autograd.grad(back.sum() + away.sum(), [each.evidence for each in lists])
            for each, slope, columns in zip(lists, slopes, (HAUNT_COLUMNS, ELSEWHERE_COLUMNS), strict=True):
                parts = reasons.contributions(columns, each.pois, each.evidence.detach().numpy(), slope.numpy())
                listed = (each.pois.owner + start) * span + each.pois.values
                _, asked, found = np.intersect1d(query * span + poi, listed, return_indices=True)
                weights[asked] = parts[found]
            start += len(block.queries)
        return dict(zip(reasons.GROUPS, weights.T, strict=True))

    def memory_bytes(self, train: Checkins) -> int:
        per_sample = 2 * len(HAUNT_COLUMNS) * self.settings.haunts // 2
        return 200 * len(train) + per_sample * min(len(train), self.settings.max_samples)

    def _gather(self, queries: Queries) -> Iterator[_Gathered]:
        """`weigh_reasons` usually follows `score`, so the evidence of a small request is kept for it."""
        if self._latest is not None and self._latest[0] is queries:
            yield from self._latest[1]
            return
        scout = self._scout
        count = self.settings.shortlist * (1 if self._returns else 16)
        for start in range(0, len(queries), scout.block_size):
            block = queries[start : start + scout.block_size]
            if block.present is not None and not self._returns:
                block = replace(block, present=block.present * [1, 1, np.nan, np.nan])  # `topk` learns without a time.
            haunts, situation = scout.haunts(block)
            gathered = _Gathered(block, situation, haunts, *scout.elsewhere(block, haunts.pois, count))
            self._latest = (queries, [gathered]) if len(block) == len(queries) else None
            yield gathered

    def _log_chances(self, block: _Gathered) -> np.ndarray:
        """The (queries, n_pois) logarithms of P(i), by the three equations at the top of this file."""
        haunts = block.haunts.pois
        elsewhere = block.elsewhere.pois
        count = len(block.queries)
        outputs = self.network(block.queries, block.situation, block.haunts, block.elsewhere)
        back, away = (each.exp().cpu().numpy() for each in outputs)
        owner = elsewhere.owner
        covered = np.bincount(owner, block.rough_chances[owner, elsewhere.values], count)
        chances = block.rough_chances * np.bincount(owner, away, count).astype(np.float32)[:, None]
        chances[owner, elsewhere.values] = away * covered[owner]
        chances[haunts.owner, haunts.values] = back
        return np.log(chances + np.float32(1e-30))
