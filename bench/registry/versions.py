"""Declared versions. They stand for our own code in a result's key, so an edit that moves no number outdates no row.

`python -m tests.versions` fails when scores have changed and none of them has risen.
"""

from bench.data.hashing import digest
from bench.errors import InputError
from bench.registry.files import are_unchanged
from bench.registry.specs import ModelSpec, find_model

HARNESS_VERSION = 2
"""Raise it when a change to splitting, fitting or grading changes what is stored. That outdates every row."""
KIT_VERSION = 2
"""Raise it when a change to `bench.kit` changes a model's scores. It outdates the rows of users' models. Each of our
models that is affected raises its own `version`."""


def code_of(spec: ModelSpec, retriever: str) -> str:
    """A hash of the versions that decide a model's numbers. A user's model is also keyed on its files."""
    if spec.packed:
        return code_of_class(spec.packed.digest)
    if not spec.is_ours:
        return digest("user's", HARNESS_VERSION, KIT_VERSION)
    return digest(HARNESS_VERSION, spec.version(), find_model(retriever).version() if retriever else None)


def code_of_class(fingerprint: str) -> str:
    return digest("class", HARNESS_VERSION, KIT_VERSION, fingerprint)


def is_current(model: str, retriever: str, code: str, files: dict[str, str]) -> bool:
    """Whether a model, given by name or path, still has the versions and files that a result was made with."""
    try:
        spec = find_model(model)
        return code_of(spec, retriever) == code and are_unchanged(files, spec)
    except InputError:
        return False  # The model is gone.
