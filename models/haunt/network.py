"""Weighing the evidence: a scorer for haunts, a scorer for places elsewhere, and a gate between them."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.kit import Checkins, Queries
from bench.kit.layers import rows_of, send

from .candidates import ELSEWHERE_COLUMNS, HAUNT_COLUMNS, Candidates
from .habits import PRESENT_COLUMNS, SITUATION_COLUMNS
from .index import moments_of
from .settings import HauntSettings


class Scorer(nn.Module):
    """Two layers over a candidate's evidence, its category and the query's situation, beside a linear shortcut."""

    used: Tensor

    def __init__(self, columns: Sequence[str], settings: HauntSettings) -> None:
        super().__init__()
        width = settings.width
        self.register_buffer("used", settings.mask(columns), persistent=False)
        self.first = nn.Linear(len(columns), width, bias=False)
        self.second = nn.Linear(width, width // 2, bias=False)
        self.situation = nn.Linear(width, width)
        self.kind = nn.Linear(width, width, bias=False)
        self.rivals = nn.Linear(width, width // 2)
        self.output = nn.Linear(width // 2, 1, bias=False)
        self.direct = nn.Parameter(torch.zeros(len(columns)))

    def hidden(self, evidence: Tensor, owner: Tensor, situation: Tensor, kinds: Tensor, category: Tensor) -> Tensor:
        """The (candidates, width) output of the first layer. `owner` holds each candidate's query."""
        shift = self.situation(situation).index_select(0, owner).add_(self.kind(kinds).index_select(0, category))
        return shift.addmm_(evidence, (self.first.weight * self.used).T).relu_()

    def logits(self, evidence: Tensor, hidden: Tensor, owner: Tensor, summary: Tensor) -> Tensor:
        """The (candidates,) logits. `summary` is (queries, width), and describes what each candidate competes with."""
        second = self.rivals(summary).index_select(0, owner).addmm_(hidden, self.second.weight.T).relu_()
        return second @ self.output.weight[0] + evidence @ (self.direct * self.used)


class Network(nn.Module):
    used: Tensor
    tags: Tensor
    tag_starts: Tensor
    category: Tensor

    def __init__(self, train: Checkins, settings: HauntSettings, returns: bool) -> None:
        super().__init__()
        width = settings.width
        catalogue = train.catalogue
        tags = train.catalogue.category_tags
        self._settings = settings
        self._returns = returns
        tables = {"tags": tags.values, "tag_starts": tags.offsets[:-1], "category": catalogue.category}
        for name, values in tables.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.register_buffer("used", settings.mask(SITUATION_COLUMNS), persistent=False)
        if not returns:
            self.used[PRESENT_COLUMNS] = 0  # They never vary in its training.
        self.tag_vectors = nn.Parameter(0.1 * torch.randn(catalogue.n_tags + 1, width))
        self.hours, self.weekdays = (nn.Parameter(0.1 * torch.randn(count, width)) for count in (24, 7))
        self.numbers = nn.Linear(len(SITUATION_COLUMNS), width)
        self.last_kind = nn.Linear(width, width, bias=False)
        self.haunts = Scorer(HAUNT_COLUMNS, settings)
        self.elsewhere = Scorer(ELSEWHERE_COLUMNS, settings)
        self.gate = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(
        self, queries: Queries, numbers: Tensor, haunts: Candidates, elsewhere: Candidates
    ) -> tuple[Tensor, Tensor]:
        """The log chance of each haunt, and of each place elsewhere."""
        back, away, gate = self.logits(queries, numbers, haunts, elsewhere)
        gate = gate.masked_fill(self.tensor(haunts.pois.lengths == 0), -torch.inf)
        return self._log_chances(back, haunts, gate), self._log_chances(away, elsewhere, -gate)

    def logits(
        self, queries: Queries, numbers: Tensor, haunts: Candidates, elsewhere: Candidates
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The logits of each haunt, of each place elsewhere, and of each query's return to a haunt."""
        kinds = F.embedding_bag(self.tags, self.tag_vectors, self.tag_starts) * self._settings.category
        situation = self._situation(queries, numbers, kinds)
        evidence, owner, category = self._inputs(haunts)
        hidden = self.haunts.hidden(evidence, owner, situation, kinds, category)
        counts = self.tensor(haunts.pois.lengths).clamp(min=1)
        summary = torch.zeros_like(situation).index_add_(0, owner, hidden) / counts[:, None] ** 0.75
        # An explanation follows a place's own evidence, and not its effect on its rivals.
        back = self.haunts.logits(evidence, hidden, owner, summary if self.training else summary.detach())
        evidence, owner, category = self._inputs(elsewhere)
        hidden = self.elsewhere.hidden(evidence, owner, situation, kinds, category)
        away = self.elsewhere.logits(evidence, hidden, owner, situation)
        return back, away, self.gate(torch.cat([situation, summary], dim=1))[:, 0]

    def tensor(self, values: np.ndarray) -> Tensor:
        return send(torch.from_numpy(values), self.used.device)

    def _floats(self, values: Tensor) -> Tensor:
        return send(values, self.used.device).to(self.used.dtype)

    def _situation(self, queries: Queries, numbers: Tensor, kinds: Tensor) -> Tensor:
        state = self.numbers(self._floats(numbers) * self.used)
        if self._returns:
            state = state + self.last_kind(rows_of(kinds, self.tensor(queries.log.category[queries.last.clip(0)])))
        if self._returns and self._settings.rhythm:
            day, hour = np.divmod(self._whole_hours(queries), 24)
            state = state + rows_of(self.hours, self.tensor(hour)) + rows_of(self.weekdays, self.tensor(day % 7))
        return F.dropout(state.relu(), self._settings.dropout, self.training)

    @staticmethod
    def _whole_hours(queries: Queries) -> np.ndarray:
        return np.floor(moments_of(queries).clock * 24 + 1e-6).astype(np.int64)

    def _inputs(self, candidates: Candidates) -> tuple[Tensor, Tensor, Tensor]:
        category = self.category[self.tensor(candidates.pois.values)]
        return self._floats(candidates.evidence), self.tensor(candidates.pois.owner), category

    def _log_chances(self, logits: Tensor, candidates: Candidates, gate: Tensor) -> Tensor:
        """The log softmax over each query's candidates, plus the log chance that the gate gives to their list."""
        owner = self.tensor(candidates.pois.owner)
        weight = self.tensor(candidates.weight)
        top = torch.zeros_like(gate).scatter_reduce_(0, owner, logits.detach(), "amax", include_self=False)
        logits = logits - top[owner]
        total = torch.zeros_like(gate).index_add_(0, owner, weight * logits.exp())
        return logits - rows_of(total, owner).log() + F.logsigmoid(rows_of(gate, owner))
