"""An option that chooses the leaderboard must not be dropped without a word because it is given twice."""

from itertools import pairwise
from typing import Any

from typer.core import TyperCommand

from bench.errors import InputError

_CHOOSING = ("--dataset", "--protocol", "--preset", "--min-poi-checkins", "--core", "--negatives", "--folds")


class CommandWithoutRepeats(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = {name for parameter in self.params if not parameter.multiple for name in parameter.opts}
        words = [part for word in args for part in (word.split("=", 1) if word.startswith("--") else [word])]
        for option in single.intersection(_CHOOSING):
            values = dict.fromkeys(value for name, value in pairwise(words) if name == option)
            if len(values) > 1:
                raise InputError(
                    f"{self.name} takes one {option}, but got {' and '.join(values)}. Run it once for each."
                )
        return super().parse_args(ctx, args)
