"""The outcome of one check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    check: str
    setting: str
    """The task on which it was made."""
    passed: bool
    detail: str = ""
    """What leaked or differed."""
    traceback: str = ""
    """If the model raised."""
