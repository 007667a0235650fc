"""Personalised long- and short-term preference learning (Wu, Li, Zhao and Qian, IEEE TKDE 2020).

    z_i = ReLU(W [e_poi; e_category; e_hour; e_day] + b)        a = softmax over the history of z_i · e_u
    s_long = Linear(Σ a_i [e_poi; e_category; e_hour; e_day])
    s_poi = Linear(LSTM([e_poi; e_u; e_hour]))                  s_category = Linear(LSTM([e_category; e_u; e_hour]))
    s = β_u s_poi + γ_u s_category + (1 − β_u − γ_u) s_long

The LSTMs read the user's last 19 check-ins.

Departures from the authors' code: the long history ends at the query, where theirs is the whole training
period, target included. Times are local, and W starts at Xavier's values instead of all ones. The `default`
preset has smaller embeddings, and has dropout, weight decay, label smoothing and a sampled softmax.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.dropout import Dropout
from bench.kit.layers import Embedding, causal_mask, lookup, rows_of, to_tensor
from bench.kit.model import join_notes
from bench.kit.queries import Queries
from bench.kit.sequences import SequenceBatch, SoftmaxSequenceModel, SoftmaxSequenceSettings
from bench.kit.windows import Windows

_HOUR_WIDTH = 20
_DAY_WIDTH = 7


class PlsplSettings(SoftmaxSequenceSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list plspl` shows those in use."""

    width: PositiveInt = 128
    """The width of the LSTMs' states."""
    poi_width: PositiveInt = 96
    category_width: PositiveInt = 32
    user_width: PositiveInt = 50
    window: PositiveInt = 19
    validate_every: PositiveInt = 2
    sampled_pois: NonNegativeInt = 512
    own_pois: NonNegativeInt = 96

    paper: ClassVar = {
        **SoftmaxSequenceSettings.plain,
        "width": 128,
        "poi_width": 300,
        "category_width": 100,
        "user_width": 50,
        "batch_size": 608,
        "epochs": 25,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return super().suggest(trial) | {
            "width": trial.suggest_categorical("width", [64, 128]),
            "poi_width": trial.suggest_categorical("poi_width", [64, 96, 192]),
        }


class _Network(nn.Module):
    def __init__(self, train: Checkins, settings: PlsplSettings) -> None:
        super().__init__()
        self.users = Embedding(train.n_users, settings.user_width)
        self.pois = Embedding(train.n_pois, settings.poi_width)
        self.categories = Embedding(train.n_categories, settings.category_width)
        self.hours = Embedding(24, _HOUR_WIDTH)
        self.days = Embedding(7, _DAY_WIDTH)
        item_width = settings.poi_width + settings.category_width + _HOUR_WIDTH + _DAY_WIDTH
        self.describe = nn.Sequential(nn.Linear(item_width, settings.user_width), nn.ReLU())
        self.lstms = nn.ModuleList(
            nn.LSTM(width + settings.user_width + _HOUR_WIDTH, settings.width, batch_first=True)
            for width in (settings.poi_width, settings.category_width)
        )
        self.shares = Embedding(train.n_users, 2, std=0)
        """Each user's branch weights β and γ, less their starting value of 0.25."""
        self.dropout = Dropout(settings.dropout)
        # The three output layers as one. Each branch ends in a constant, which carries its bias.
        self.output = nn.Linear(2 * settings.width + item_width + 3, train.n_pois, bias=False)

    def forward(self, batch: SequenceBatch) -> Tensor:
        windows = batch.windows
        fields = self._fields(windows.poi, windows.category, windows.hour_of_week)
        user = self.users(windows.user)
        branches = [
            lstm(self.dropout(torch.cat([field, user, fields[2]], dim=2)))[0]
            for lstm, field in zip(self.lstms, fields, strict=False)
        ]
        branches.append(self._long_term(windows, torch.cat(fields, dim=2), user))
        beta, gamma = (0.25 + self.shares(batch.pick(windows.user))).split(1, dim=1)
        shares = (beta, gamma, 1 - beta - gamma)
        mixed = [share * self.dropout(batch.pick(branch)) for share, branch in zip(shares, branches, strict=True)]
        return torch.cat([*mixed, *shares], dim=1)

    def _fields(self, poi: Tensor, category: Tensor, hour_of_week: Tensor) -> list[Tensor]:
        return [self.pois(poi), self.categories(category), self.hours(hour_of_week % 24), self.days(hour_of_week // 24)]

    def _long_term(self, windows: Windows, items: Tensor, user: Tensor) -> Tensor:
        """The (windows, positions, item width) long-term preference, which is the attention-weighted history.

        A logit does not depend on the query's position, so all that came before the window is summed up once, as one
        more item.
        """
        earlier, earlier_logit = self._before(windows, user[:, 0])
        logits = (self.describe(items) * user).sum(dim=2)[:, None] + causal_mask(items)
        weights = torch.cat([earlier_logit[:, None, None].expand(-1, items.shape[1], 1), logits], dim=2).softmax(dim=2)
        return weights @ torch.cat([earlier[:, None], items], dim=1)

    def _before(self, windows: Windows, user: Tensor) -> tuple[Tensor, Tensor]:
        """The attention-weighted mean of the check-ins before each window, and the log of their total weight."""
        log = windows.log
        first = windows.rows[:, 0]
        last = np.where(first < 0, -1, log.previous[first])
        history = Queries(log, windows.users, last, last + 1).history()
        # Windows of one user share rows, and a row's logit is the same in all of them.
        rows, shared, inverse = np.unique(history.values, return_index=True, return_inverse=True)
        columns = (log.poi[rows], log.category[rows], log.weekday[rows] * 24 + log.hour[rows])
        *fields, owner, row_owner, entry = (
            to_tensor(each, user.device) for each in (*columns, history.owner, history.owner[shared], inverse)
        )
        items = torch.cat(self._fields(*fields), dim=1)
        logits = rows_of(torch.linalg.vecdot(self.describe(items), lookup(user, row_owner)), entry)
        top = user.new_zeros(len(user)).scatter_reduce(0, owner, logits.detach(), "amax", include_self=False)
        weights = (logits - top[owner]).exp()
        totals = torch.zeros_like(top).index_add(0, owner, weights).clamp(min=1e-30)
        offsets = to_tensor(history.offsets[:-1], user.device)
        sums = nn.functional.embedding_bag(entry, items, offsets, mode="sum", per_sample_weights=weights)
        return sums / totals[:, None], top + totals.log()


class Plspl(SoftmaxSequenceModel):
    settings: PlsplSettings
    title = "PLSPL"
    tasks = ("next",)
    version = 2
    cost = 180

    def note(self) -> str:
        return join_notes({"long-term history ends at the query": True, "sampled softmax": self.settings.sampled_pois})

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        return _Network(train, self.settings)
