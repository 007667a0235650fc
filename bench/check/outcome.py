"""One line of the check's report."""

from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["same", "within noise", "better", "dropped", "too good", "differs", "failed", "not checked"]
_FAILING = ("dropped", "too good", "differs", "failed")


@dataclass(frozen=True)
class Outcome:
    kind: Literal["metrics", "table", "split", "model"]
    test_set: str
    subject: str
    status: Status
    detail: str = ""
    metric: str = ""
    stored: float | None = None
    now: float | None = None
    tolerance: float | None = None

    @property
    def passed(self) -> bool:
        return self.status not in _FAILING

    def record(self) -> dict[str, Any]:
        return vars(self) | {"passed": self.passed}
