"""The command that the user typed, for messages that suggest typing it again."""

import shlex
import sys
from pathlib import Path

INTERRUPTED = 130


def same_command(dataset: str | None = None, without: str | None = None) -> str:
    """Optionally on another dataset, or without a flag."""
    words = [word for word in sys.argv[1:] if word != without]
    if dataset is not None:
        words = ["data", dataset] if words[0] == "data" else [*_drop_option(words, "--dataset"), "--dataset", dataset]
    return shlex.join([*_program(), *words])


def as_score_command() -> str:
    """The `score` that belongs to this `export`."""
    return shlex.join([*_program(), "score", "FILE", "--name", "NAME", *_drop_option(sys.argv[2:], "--to")])


def _program() -> list[str]:
    return ["python", "-m", "bench"] if Path(sys.argv[0]).name == "__main__.py" else ["poimark"]


def _drop_option(words: list[str], option: str) -> list[str]:
    with_earlier = zip(words, ["", *words], strict=False)
    return [word for word, earlier in with_earlier if option not in (word.partition("=")[0], earlier)]
