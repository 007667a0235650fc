"""What a model has learned, as JSON and arrays, and the model again from that. Nothing is pickled."""

import itertools
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse

from bench.evaluate.harness import seeded_context
from bench.evaluate.scoring import score_matrix
from bench.kit import Checkins, Context, Model
from bench.kit.training import EpochModel
from bench.registry.info import build_retriever
from bench.serve.saved import Recipe


@dataclass
class State:
    tree: Any = None
    """None for a model that holds objects of its own. It is fitted again when it is loaded."""
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


class _OpaqueError(Exception):
    """The value is of a kind that only pickle could store."""


def context_for(model: Model, log: Checkins, recipe: Recipe, **fields: Any) -> Context:
    """For a fit on the whole log. `validate` replays the earlier fit's values, so any loop stops where that did."""
    replayed = itertools.chain(recipe.curve, itertools.repeat(0.0))
    if (retriever := build_retriever(model)) is not None:
        retriever.fit(log, seeded_context(0, recipe.task, itertools.count().__next__))
        fields["retrieve"] = partial(score_matrix, retriever)
    return seeded_context(
        0, recipe.task, replayed.__next__, target_time=recipe.target_time, last_epoch=recipe.epochs, **fields
    )


def state_of(model: Model, log: Checkins) -> State:
    state = State()
    learned = model.learned() if isinstance(model, EpochModel) else dict(vars(model))
    learned.pop("settings", None)
    try:
        state.tree = _encode(learned, log, state.arrays)
    except _OpaqueError:
        return State()
    return state


def restore(model: Model, state: State, log: Checkins, recipe: Recipe) -> None:
    context = context_for(model, log, recipe, is_restoring=state.tree is not None)
    if state.tree is None:
        model.fit(log, context)
    elif isinstance(model, EpochModel):
        model.restore(log, context, _decode(state.tree, log, state.arrays))
    else:
        vars(model).update(_decode(state.tree, log, state.arrays))


def _encode(value: Any, log: Checkins, arrays: dict[str, np.ndarray]) -> Any:
    """A plain value stands for itself, and any other is a list of its kind and its parts."""
    encode = partial(_encode, log=log, arrays=arrays)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if value is log or value is log.catalogue:
        return ["log" if value is log else "catalogue"]
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        arrays[name := str(len(arrays))] = np.asarray(value)
        return ["array" if isinstance(value, np.ndarray) else "scalar", name]
    if isinstance(value, torch.Tensor) and value.layout == torch.strided and value.dtype != torch.bfloat16:
        return ["tensor", encode(value.detach().cpu().numpy())]
    if type(value) in (sparse.csr_array, sparse.csc_array, sparse.csr_matrix, sparse.csc_matrix):
        return [type(value).__name__, encode((value.data, value.indices, value.indptr)), encode(value.shape)]
    if type(value) in (list, tuple, dict):
        return [type(value).__name__, *map(encode, value.items() if isinstance(value, dict) else value)]
    raise _OpaqueError


def _decode(tree: Any, log: Checkins, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(tree, list):
        return tree
    kind = tree[0]
    parts = [_decode(part, log, arrays) for part in tree[1:]]
    match kind:
        case "log" | "catalogue":
            return log if kind == "log" else log.catalogue
        case "array" | "scalar":
            return arrays[parts[0]] if kind == "array" else arrays[parts[0]][()]
        case "tensor":
            return torch.from_numpy(parts[0])
        case "csr_array" | "csc_array" | "csr_matrix" | "csc_matrix":
            matrix = getattr(sparse, kind)(parts[0], shape=parts[1])
            matrix.check_format(full_check=True)
            return matrix
    return {"list": list, "tuple": tuple, "dict": dict}[kind](parts)
