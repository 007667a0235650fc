"""Geography-aware self-attention over a user's visits (Lian, Wu, Ge, Xie and Chen, KDD 2020).

A POI is v = [e; g], where g is the mean output of a Transformer over the 6-grams of its level-17 quadkey. A
causal Transformer turns the visits into F₁ … F_t, and a decoder attends to them from the candidate:

    s(j) = v_j · LayerNorm(F_t + Σ_l softmax_l(v_j · F_l / √width) F_l)
    loss = softplus(−s⁺) + Σ_k w_k softplus(s_k),  w = softmax(s_k / T − ln Q_k)

Negatives are drawn, with probability Q, from the POIs nearest to the target.

Departures from the authors' code: w carries no gradient, the sampler knows nothing of test visits, and the
whole catalogue is ranked. In the `default` preset a share of the negatives is uniform, since near ones alone
never teach it to reject distant POIs; it is also narrower, with a shorter window and fewer layers.
g has a learned scale and no dropout, and a POI outside the catalogue has no g.

For `topk` and `ctr`, the `default` preset learns to predict first visits only, since those tasks ask for no other.
"""

from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from bench.kit import Checkins, Context, Trial
from bench.kit.dropout import Dropout
from bench.kit.layers import Embedding, TransformerLayer, causal_mask, lookup, rows_of, sinusoids
from bench.kit.model import join_notes
from bench.kit.sequences import NewPlaceSettings, SequenceBatch, SequenceModel
from bench.kit.training import DropRate, Share

_LEVEL = 17
_GRAM = 6
_VALUES_PER_BLOCK = 1 << 20


class GeoSanSettings(NewPlaceSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list geosan` shows those in use."""

    width: PositiveInt = 32
    """The width of the POI embedding e, and of the geography embedding g."""
    layers: PositiveInt = 1
    geography_layers: PositiveInt = 1
    window: PositiveInt = 30
    decoder: bool = True
    negatives: PositiveInt = 5
    nearest: PositiveInt = 2000
    uniform_share: Share = 0.5
    temperature: PositiveFloat = 100
    dropout: DropRate = 0.3
    weight_decay: NonNegativeFloat = 0.1
    learning_rate: PositiveFloat = 5e-3
    epochs: PositiveInt = 16
    validate_every: PositiveInt = 2
    patience: PositiveInt = 3

    paper: ClassVar = {
        **NewPlaceSettings.plain,
        "width": 50,
        "layers": 2,
        "geography_layers": 2,
        "window": 100,
        "uniform_share": 0,
        "temperature": 1,
        "dropout": 0.5,
    }

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "window": trial.suggest_int("window", 10, 100, log=True),
            "uniform_share": trial.suggest_float("uniform_share", 0, 1),
            "temperature": trial.suggest_float("temperature", 1, 100, log=True),
            "dropout": trial.suggest_float("dropout", 0, 0.7),
            "weight_decay": trial.suggest_float("weight_decay", 1e-3, 1, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 5e-4, 1e-2, log=True),
        }


def quadkey_grams(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """The (points, 12) overlapping 6-grams of each point's quadkey, as numbers below 4⁶."""
    sine = np.sin(np.radians(np.clip(lat, -85.05, 85.05)))
    fractions = ((lon + 180) / 360, 0.5 - np.log((1 + sine) / (1 - sine)) / (4 * np.pi))
    x, y = (np.clip(np.nan_to_num(each) * 2**_LEVEL, 0, 2**_LEVEL - 1).astype(np.int64)[:, None] for each in fractions)
    bits = np.arange(_LEVEL)[::-1]
    digits = (x >> bits & 1) + 2 * (y >> bits & 1)
    return np.lib.stride_tricks.sliding_window_view(digits, _GRAM, axis=1) @ 4 ** np.arange(_GRAM)[::-1]


class _Network(nn.Module):
    grams: Tensor
    tile: Tensor

    def __init__(self, train: Checkins, settings: GeoSanSettings) -> None:
        super().__init__()
        width = settings.width
        dropout = settings.dropout
        grams, tile = np.unique(quadkey_grams(train.catalogue.lat, train.catalogue.lon), axis=0, return_inverse=True)
        self.register_buffer("grams", torch.tensor(grams), persistent=False)
        self.register_buffer("tile", torch.tensor(tile.ravel()), persistent=False)
        self.pois = Embedding(train.n_pois, width)
        self.gram_table = Embedding(4**_GRAM, width)
        self.gram_positions = nn.Parameter(torch.randn(grams.shape[1], width) * 0.1)
        self.geography = nn.Sequential(
            *(TransformerLayer(width, 1, width, 0) for _ in range(settings.geography_layers))
        )
        self.geography_scale = nn.Parameter(torch.tensor(0.2))
        self.layers = nn.ModuleList(TransformerLayer(2 * width, 1, 2 * width, dropout) for _ in range(settings.layers))
        self.dropout = Dropout(dropout)
        self.norm = nn.LayerNorm(2 * width) if settings.decoder else None

    def poi_vectors(self) -> Tensor:
        """The (n_pois, 2 · width) vectors v = [e; g]. Each distinct quadkey is encoded once."""
        tiles = self.geography(rows_of(self.gram_table.weight, self.grams) + self.gram_positions).mean(dim=1)
        return torch.cat([self.pois.weight, rows_of(tiles * self.geography_scale, self.tile)], dim=1)

    def forward(self, vectors: Tensor, visits: Tensor) -> Tensor:
        """The (windows, positions, 2 · width) states F of the causal Transformer."""
        states = lookup(vectors, visits) * vectors.shape[1] ** 0.5
        states = self.dropout(states + sinusoids(states))
        for layer in self.layers:
            states = layer(states, causal_mask(states))
        return states

    def match(self, states: Tensor, latest: Tensor, candidates: Tensor, mask: Tensor) -> Tensor:
        """The (windows, candidates) scores. `latest` is F_t for each candidate, and `mask` hides what follows it."""
        if self.norm is not None:
            logits = (candidates / candidates.shape[-1] ** 0.5) @ states.transpose(1, 2)
            latest = self.norm(latest + (logits + mask).softmax(dim=2) @ states)
        return (latest * candidates).sum(dim=2)


class GeoSan(SequenceModel):
    settings: GeoSanSettings
    network: _Network
    title = "GeoSAN"
    tasks = ("topk", "ctr")
    version = 1
    cost = 60
    needs_coordinates = True

    def build_network(self, train: Checkins, context: Context) -> nn.Module:
        nearest = train.catalogue.nearest(self.settings.nearest + 1)
        self._nearest = torch.tensor(nearest, device=context.device)
        self._points = torch.tensor(train.catalogue.points, device=context.device)
        return _Network(train, self.settings)

    def window_loss(self, batch: SequenceBatch, samples: np.ndarray) -> Tensor:
        network = self.network
        targets = self.tensor(self.targets[samples])
        negatives, log_chances = self._draw_negatives(targets)
        vectors = network.poi_vectors()
        states = network(vectors, batch.windows.poi)
        windows, length, _ = states.shape
        count = 1 + negatives.shape[1]
        candidates = targets.new_zeros(windows * length, count)
        candidates[batch.positions] = torch.cat([targets[:, None], negatives], dim=1)
        scores = network.match(
            states,
            states.repeat_interleave(count, dim=1),
            rows_of(vectors, candidates.view(windows, -1)),
            causal_mask(states).repeat_interleave(count, dim=0),
        )
        positive, negative = batch.pick(scores.unflatten(1, (length, count))).split([1, count - 1], dim=1)
        weights = (negative.detach() / self.settings.temperature - log_chances).softmax(dim=1)
        penalties = weights * F.softplus(negative) * (negatives != targets[:, None])
        return F.softplus(-positive).mean() + penalties.sum(dim=1).mean()

    def prepare_scoring(self) -> None:
        self._vectors = self.network.poi_vectors()

    def window_scores(self, batch: SequenceBatch) -> Tensor:
        states = self.network(self._vectors, batch.windows.poi)
        latest = batch.pick(states)[:, None]
        mask = -1e9 * ~batch.windows.present[:, None]
        mask[..., 0] = 0  # An empty window attends to its first position, however long the padding is.
        blocks = self._vectors.split(max(_VALUES_PER_BLOCK // latest.numel(), 1))
        return torch.cat([self.network.match(states, latest, block, mask) for block in blocks], dim=1)

    def note(self) -> str:
        return join_notes(
            {
                "some negatives are uniform": self.settings.uniform_share > 0,
                "learns first visits": self.settings.first_visits,
            }
        )

    def _draw_negatives(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Draw (targets, negatives) POIs, and return them with ln Q of each."""
        share = self.settings.uniform_share
        n_pois, n_near = self._nearest.shape
        uniform = self.other_pois(targets, self.settings.negatives)
        near = self._nearest[targets[:, None], torch.randint_like(uniform, n_near)].long()
        negatives = torch.where((torch.rand(near.shape, device=near.device) < share) | (near < 0), uniform, near)
        here = self._points[targets, None]
        farthest = self._points[self._nearest[targets, -1:].long()]
        is_near = (self._points[negatives] - here).norm(dim=2) <= (farthest - here).norm(dim=2)
        return negatives, (share / n_pois + (1 - share) / n_near * is_near).clamp(min=1e-12).log()
