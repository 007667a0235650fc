"""Errors that are shown to the user as one message, without a traceback."""

import difflib
from collections.abc import Iterable

_MAX_CHOICES = 60


class InputError(Exception):
    """Bad usage or bad input. The message names the offending value and the remedy."""


class NoCheckinsError(InputError):
    """A table has a header and no rows."""


class UnavailableDataError(InputError):
    """A built-in dataset is neither on disk nor to be downloaded."""


class ModelError(Exception):
    """A model broke its contract, for instance with a NaN loss or scores of the wrong shape."""


class LeakError(ModelError):
    """A model's answers depend on what it may not see."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.trace = trace
        """The traceback, if the model raised once those rows were gone."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest valid one."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    shown = ", ".join(choices[:_MAX_CHOICES])
    if len(choices) > _MAX_CHOICES:
        shown += ", …"
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {shown or '(none)'}.")
