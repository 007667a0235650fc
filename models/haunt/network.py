"""Weighing the evidence: a scorer for haunts, a scorer for other places, and a gate between them."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.kit import Checkins, Queries

from .candidates import ELSEWHERE_COLUMNS, HAUNT_COLUMNS, SITUATION_COLUMNS, Candidates
from .settings import HauntSettings


class Scorer(nn.Module):
    """Two layers over a candidate's evidence, its category and the query's situation."""

    def __init__(self, columns: Sequence[str], settings: HauntSettings) -> None:
        super().__init__()
        width = settings.width
        self.register_buffer("used", settings.mask(columns), persistent=False)
        self.first, self.second = nn.Linear(len(columns), width), nn.Linear(width, width // 2)
        self.situation, self.kind = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.rivals, self.output = nn.Linear(width, width // 2, bias=False), nn.Linear(width // 2, 1)
        self.direct = nn.Parameter(torch.zeros(len(columns)))

    def hidden(self, evidence: Tensor, owner: Tensor, situation: Tensor, kinds: Tensor, category: Tensor) -> Tensor:
        shift = self.situation(situation).index_select(0, owner) + self.kind(kinds).index_select(0, category)
        return torch.addmm(shift + self.first.bias, evidence, (self.first.weight * self.used).T).relu_()

    def logits(self, evidence: Tensor, hidden: Tensor, owner: Tensor, summary: Tensor) -> Tensor:
        second = (self.second(hidden) + self.rivals(summary).index_select(0, owner)).relu_()
        return self.output(second)[:, 0] + evidence @ (self.direct * self.used)


class Network(nn.Module):
    def __init__(self, train: Checkins, settings: HauntSettings, returns: bool) -> None:
        super().__init__()
        width, catalogue = settings.width, train.catalogue
        self._settings, self._returns = settings, returns
        tags = catalogue.category_tags
        for name, values in {
            "tags": tags.values,
            "tag_starts": tags.offsets[:-1],
            "category": catalogue.category,
        }.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.register_buffer("used", settings.mask(SITUATION_COLUMNS), persistent=False)
        self.tag_vectors = nn.Parameter(0.1 * torch.randn(catalogue.n_tags + 1, width))
        self.hours, self.weekdays = (nn.Parameter(0.1 * torch.randn(count, width)) for count in (24, 7))
        self.numbers, self.last_kind = nn.Linear(len(SITUATION_COLUMNS), width), nn.Linear(width, width, bias=False)
        self.haunts, self.elsewhere = Scorer(HAUNT_COLUMNS, settings), Scorer(ELSEWHERE_COLUMNS, settings)
        self.gate = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(
        self, queries: Queries, numbers: Tensor, haunts: Candidates, elsewhere: Candidates
    ) -> tuple[Tensor, Tensor]:
        """The log chance of each haunt, and of each other place."""
        kinds = F.embedding_bag(self.tags, self.tag_vectors, self.tag_starts) * self._settings.category
        situation = self._situation(queries, numbers, kinds)
        evidence, owner, category = self._inputs(haunts)
        hidden = self.haunts.hidden(evidence, owner, situation, kinds, category)
        counts = self._tensor(haunts.pois.lengths)
        summary = torch.zeros_like(situation).index_add_(0, owner, hidden) / counts.clamp(min=1)[:, None] ** 0.75
        back = _log_softmax(self.haunts.logits(evidence, hidden, owner, summary), owner, len(queries), 1)
        gate = self.gate(torch.cat([situation, summary], dim=1))[:, 0]
        back = back + F.logsigmoid(gate)[owner]

        evidence, owner, category = self._inputs(elsewhere)
        hidden = self.elsewhere.hidden(evidence, owner, situation, kinds, category)
        logits = self.elsewhere.logits(evidence, hidden, owner, situation)
        away = _log_softmax(logits, owner, len(queries), self._tensor(elsewhere.weight))
        return back, away + (F.logsigmoid(-gate) * (counts > 0))[owner]

    def _situation(self, queries: Queries, numbers: Tensor, kinds: Tensor) -> Tensor:
        state = self.numbers(numbers.to(self.used) * self.used)
        if self._returns:
            log, last = queries.log, np.maximum(queries.last, 0)
            state = state + self.last_kind(kinds[self._tensor(log.category[last])])
            if self._settings.rhythm:
                local = log.local_time[last] if queries.target_local_time is None else queries.target_local_time
                state = (
                    state
                    + self.hours[self._tensor(local // 3600 % 24)]
                    + self.weekdays[self._tensor(local // 86_400 % 7)]
                )
        return F.dropout(state.relu(), self._settings.dropout, self.training)

    def _inputs(self, candidates: Candidates) -> tuple[Tensor, Tensor, Tensor]:
        category = self.category[self._tensor(candidates.pois.values)]
        return candidates.evidence.to(self.used), self._tensor(candidates.pois.owner), category

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.used.device)


def _log_softmax(logits: Tensor, owner: Tensor, lists: int, weight: Tensor | float) -> Tensor:
    top = logits.new_zeros(lists).scatter_reduce_(0, owner, logits.detach(), "amax", include_self=False)
    logits = logits - top[owner]
    return logits - logits.new_zeros(lists).index_add_(0, owner, weight * logits.exp())[owner].log()
