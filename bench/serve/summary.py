"""What a fit has done, as the fields that `api.fit` returns."""

from pathlib import Path
from typing import Any

import numpy as np

from bench.serve.privacy import Held
from bench.serve.ratings import is_bad
from bench.serve.saved import PREVIOUS, Saved


def summarise(saved: Saved, folder: Path, dataset: str, keeps_previous: bool) -> dict[str, Any]:
    history = saved.history
    is_catalogued = np.arange(len(history.places)) < len(history.catalogue)
    is_offered = is_catalogued if history.allowed is None else history.is_allowed
    causes = history.places["held"].to_numpy()[is_offered & ~history.is_public]
    return {
        "folder": str(folder),
        "dataset": dataset,
        **vars(saved.recipe),
        "checkins": len(history),
        "users": len(history.user_ids),
        "pois": int(is_offered.sum()),
        "private_pois": len(causes),
        "held_back": {cause.name.lower(): int(np.sum(causes == cause)) for cause in Held if cause},
        "unlisted_pois": int(np.sum(is_catalogued & ~is_offered)),
        "bad_reviews": int(is_bad(history.rows["rating"], history.min_rating).sum()),
        "unlearned_checkins": int(np.sum(~history.rows["is_learned"])),
        "previous": str(folder / PREVIOUS) if keeps_previous else None,
        "refits_on_load": saved.weights.tree is None,
    }
