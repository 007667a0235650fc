"""The model's side of a draw. It runs in a worker process, which is spared the import of Optuna."""

from collections.abc import Callable
from typing import Any

from bench.registry import ModelSpec
from bench.registry.info import build_model, settings_class
from bench.run.processes import ask_caller


class _CallersTrial:
    """Passes each `suggest_…` call on to the real trial."""

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda name, *arguments, **options: ask_caller(method, name, arguments, options)


def suggest(spec: ModelSpec) -> dict[str, Any]:
    trial: Any = _CallersTrial()
    return dict(settings_class(spec).suggest(trial))


def resolve(spec: ModelSpec, settings: dict[str, Any]) -> dict[str, Any]:
    return build_model(spec, settings).settings.model_dump(mode="json")
