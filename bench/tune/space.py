"""Drawing from a model's search space. The model stays in a worker process, and the study in this one."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from bench.errors import InputError
from bench.registry import ModelSpec
from bench.run.processes import JobError, Worker
from bench.tune.suggesting import resolve, suggest

_EDGE = 0.05


class Space:
    def __init__(self, spec: ModelSpec, defaults: dict[str, Any], pinned: list[str]) -> None:
        """`pinned` settings keep their values from `defaults`."""
        self._entry = spec
        self.defaults = defaults
        self._worker = Worker()
        self._pinned = {name: defaults[name] for name in pinned}

    def is_empty(self) -> bool:
        trial = _spare_trial()
        self.draw(trial)
        return not trial.params

    def draw(self, trial: optuna.Trial) -> dict[str, Any]:
        """The settings that are searched or pinned, for this trial."""
        return self._suggested(partial(_ask, trial))

    def place_defaults(self, trial: optuna.Trial) -> dict[str, Any]:
        """Record the defaults as the parameters of a trial that was queued with them, where the space holds them."""
        spare = _spare_trial()

        def answer(method: str, name: str, *more: Any) -> Any:
            value = _ask(spare, method, name, *more)
            held = name in self.defaults and _holds(spare.distributions[name], self.defaults[name])
            return _ask(trial, method, name, *more) if held else value

        return {name: self.defaults[name] for name in self._suggested(answer) if name in self.defaults}

    def resolve(self, drawn: dict[str, Any]) -> dict[str, Any]:
        """Every setting, checked and as JSON. A combination that the model refuses is an `InputError`."""
        return self._worker.call(resolve, self._entry, self.defaults | drawn)

    def close(self) -> None:
        self._worker.close()

    def _suggested(self, answer: Callable[..., Any]) -> dict[str, Any]:
        def unless_pinned(method: str, name: str, *more: Any) -> Any:
            return self._pinned[name] if name in self._pinned else answer(method, name, *more)

        try:
            return self._worker.call(suggest, self._entry, answer=unless_pinned) | self._pinned
        except (JobError, AttributeError, TypeError, ValueError) as error:
            raise InputError(f"The search space of {self._entry.name} is faulty: {error}") from error


def edges(params: Mapping[str, Any], distributions: Mapping[str, BaseDistribution]) -> dict[str, str]:
    """The parameters that lie in the outer twentieth of their range, or are the least or most of its choices."""
    positions = {name: _position(distributions[name], value) for name, value in params.items()}
    return {name: "lower" if at < 0.5 else "upper" for name, at in positions.items() if abs(at - 0.5) >= 0.5 - _EDGE}


def _position(distribution: BaseDistribution, value: Any) -> float:
    """From 0 to 1; a half where the choices have no order."""
    scale: Callable[[float], float] = float
    match distribution:
        case FloatDistribution(low=low, high=high, log=log) | IntDistribution(low=low, high=high, log=log):
            scale = math.log if log else scale
        case CategoricalDistribution(choices=choices) if all(type(choice) in (int, float) for choice in choices):
            order = sorted(choices)  # type: ignore[type-var]
            low = 0
            high = len(order) - 1
            value = order.index(value)
        case _:
            return 0.5
    return (scale(value) - scale(low)) / (scale(high) - scale(low)) if high > low else 0.5


def _holds(distribution: BaseDistribution, value: Any) -> bool:
    try:
        optuna.trial.create_trial(params={"it": value}, distributions={"it": distribution}, value=0)
    except TypeError, ValueError:
        return False
    return True


def _ask(trial: optuna.Trial, method: str, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return getattr(trial, method)(name, *arguments, **options)


def _spare_trial() -> optuna.Trial:
    return optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0)).ask()
