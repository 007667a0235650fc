"""Tasks, protocols and their options, by name."""

from dataclasses import dataclass

from bench.errors import InputError, unknown_name

TASKS = {
    "next": "Where does this user check in next?",
    "topk": "Which new places will this user visit in the test period?",
    "ctr": "Will this user visit this place?",
}
PROTOCOLS = {
    "strict": "80/10/10 by time; no filter looks ahead, and no user or target is dropped",
    "published": "The papers' filters and splits, for comparison with their figures",
}
FITTED_FOR = {"next": "next", "topk": "topk", "ctr": "topk"}
"""The task that a model is fitted and selected for. `topk` and `ctr` share one job."""


@dataclass(frozen=True)
class Protocol:
    name: str = "strict"
    min_poi_checkins: int = 5
    """Training check-ins that put a POI in the catalogue."""
    target_time: bool = False

    @classmethod
    def named(cls, name: str, min_poi_checkins: int | None = None, target_time: bool = False) -> "Protocol":
        if name not in PROTOCOLS:
            raise unknown_name("protocol", name, PROTOCOLS)
        if min_poi_checkins is None:
            min_poi_checkins = 5 if name == "strict" else 1
        if min_poi_checkins < 1:
            raise InputError(f"--min-poi-checkins must be at least 1, not {min_poi_checkins}.")
        return cls(name, min_poi_checkins, target_time)

    @property
    def is_strict(self) -> bool:
        return self.name == "strict"

    @property
    def is_as_published(self) -> bool:
        """Whether it has the papers' own split and catalogue, so that their figures may stand beside ours."""
        return self == Protocol.named("published", target_time=self.target_time)
