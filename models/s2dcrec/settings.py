"""S²DCRec's settings, presets and search space."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from bench.kit import Trial
from bench.kit.training import Share, TrainingSettings


class S2dcrecSettings(TrainingSettings):
    """`tuned-defaults.json` overrides some of these values. `python -m bench list s2dcrec` shows those in use."""

    width: PositiveInt = 64
    projection_width: PositiveInt = 128
    heads: PositiveInt = 4
    layers: PositiveInt = 2
    """K′, the depth of LightGCN and GraphTrans."""
    semantic_layers: PositiveInt = 2
    """K, the depth of LRC-GNN."""

    cell_km: PositiveFloat = 0.5
    region_km: PositiveFloat = 4
    friends: bool = True
    """Friend lists are undated, so they may hold friendships made in the test period."""
    neighbours: PositiveInt = 10
    rebuild_every: PositiveInt = 5
    """The number of epochs between searches for each POI's neighbours."""
    walk_steps: NonNegativeInt = 0
    """Steps of the random walk that refreshes GraphTrans's samples; the paper's is 5."""
    attention_scale: PositiveFloat = 0.1
    """The factor on GraphTrans's attention output."""
    normalise_layers: bool = True
    """Scale each LRC-GNN layer to unit length. Off is the literal Eq. 13."""

    objective: Literal["gamma", "alpha_beta"] = "alpha_beta"
    gamma_bpr: Share = 0.4
    gamma_micro: Share = 0.3
    """With `gamma_bpr`, γ₁ and γ₂ of Eq. 28. γ₃ is the rest of 1."""
    alpha: Share = 0.2
    beta: NonNegativeFloat = 0.1
    """`alpha_beta` is L_BPR + β (α L_micro + (1 − α) L_macro)."""
    sum_bpr: bool = False
    temperature: PositiveFloat = 0.2
    pool_size: Annotated[int, Field(ge=2)] = 257
    """How many users, and how many POIs, are contrasted with each other in a step."""
    l2: NonNegativeFloat = 1e-5
    l2_on_all: bool = False
    """Penalise the weight matrices too, and not just the embeddings."""
    learning_rate: PositiveFloat = 3e-3
    epochs: PositiveInt = 60
    patience: PositiveInt = 15

    # Each of the paper's six ablations turns one of these off.
    spatio_temporal_channel: bool = True
    semantic_channel: bool = True
    contrast: bool = True
    lightgcn: bool = True
    lrc_gnn: bool = True
    graph_trans: bool = True

    paper: ClassVar = {
        "width": 64,
        "objective": "gamma",
        "temperature": 0.07,
        "pool_size": 1025,
        "rebuild_every": 1,
        "attention_scale": 1,
        "l2": 1e-5,
        "l2_on_all": True,
        "learning_rate": 3e-3,
        "epochs": 50,
        "patience": 50,
    }

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.gamma_bpr + self.gamma_micro > 1:
            raise ValueError("gamma_bpr and gamma_micro must not add up to more than 1")
        if not (self.spatio_temporal_channel or self.semantic_channel):
            raise ValueError("spatio_temporal_channel and semantic_channel cannot both be off")
        return self

    def loss_weights(self) -> tuple[float, float, float]:
        """The weights of L_BPR, L_micro and L_macro. An ablation leaves the surviving weights as they are."""
        if self.objective == "gamma":
            bpr = self.gamma_bpr
            micro = self.gamma_micro
            macro = 1 - self.gamma_bpr - self.gamma_micro
        else:
            bpr = 1
            micro = self.beta * self.alpha
            macro = self.beta * (1 - self.alpha)
        if not (self.contrast and self.spatio_temporal_channel):
            return bpr, 0, 0
        return bpr, micro, macro if self.semantic_channel else 0

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        drawn: dict[str, Any] = {
            "objective": trial.suggest_categorical("objective", ["alpha_beta", "gamma"]),
            "layers": trial.suggest_int("layers", 1, 3),
            "semantic_layers": trial.suggest_int("semantic_layers", 1, 3),
            "attention_scale": trial.suggest_float("attention_scale", 0.01, 1, log=True),
            "temperature": trial.suggest_float("temperature", 0.05, 1, log=True),
            "l2": trial.suggest_float("l2", 1e-7, 1e-3, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 1e-3, 2e-2, log=True),
        }
        if drawn["objective"] == "gamma":
            drawn["gamma_bpr"] = trial.suggest_float("gamma_bpr", 0.2, 0.7)
            drawn["gamma_micro"] = trial.suggest_float("gamma_micro", 0.05, 0.3)
            drawn["sum_bpr"] = trial.suggest_categorical("sum_bpr", [False, True])
        else:
            drawn["alpha"] = trial.suggest_float("alpha", 0, 1)
            drawn["beta"] = trial.suggest_float("beta", 1e-3, 1, log=True)
        return drawn
