"""Arguments that may be one thing or several, and records as a DataFrame."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench.registry import ModelLike

type Names = str | Path | Sequence[str | Path]
type Models = ModelLike | Sequence[ModelLike]


def listed(names: Names | None) -> list[str]:
    if isinstance(names, str | Path):
        return [str(names)]
    return [] if names is None else [str(name) for name in names]


def listed_models(models: Models | None) -> list[ModelLike]:
    if models is None:
        return []
    return list(models) if isinstance(models, Iterable) and not isinstance(models, str) else [models]


def as_frame(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Each metric gets a column of its own."""
    flat = [record | record["metrics"] | record.get("beyond", {}) for record in records]
    return pd.DataFrame(flat).drop(columns=["metrics", "beyond"], errors="ignore")
