"""Row arithmetic for numba kernels, in explicit vector instructions.

The compiler's own vectorised loops spend longer on their checks and remainders than on a row of 16 or 64 numbers.
Every row passed here must be contiguous. Numba's cache does not notice an edit to this file: delete `__pycache__`.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from bench.kit.jit import compiled

_KERNEL_DEVICES = {"cpu"}
_WIDE, _NARROW = 64, 16
# Sums may be reordered, but a NaN must still come through.
_FLAGS = ("reassoc", "contract")

_OPTIONS: dict[str, Any] = {"fastmath": {*_FLAGS, "arcp"}, "error_model": "numpy"}

kernel = compiled(**_OPTIONS)


def parallel_kernel(function: Any) -> Callable[..., Any]:
    """A kernel whose `prange` loops share torch's threads. For one thread it compiles several times faster."""
    # Numba's cache knows a function by its name, and not by its options.
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__qualname__}_on_one_thread"
    on_one = kernel(twin)
    on_several = compiled(parallel=True, **_OPTIONS)(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return on_one(*arguments) if torch.get_num_threads() == 1 else on_several(*arguments)

    return call


def has_kernels(tensor: Tensor) -> bool:
    """Whether the compiled kernels serve this tensor's device. Others take the same steps in tensor operations."""
    return tensor.device.type in _KERNEL_DEVICES


def array_of(tensor: Tensor) -> np.ndarray:
    """A contiguous NumPy array of a CPU tensor's values, without a copy if possible."""
    return tensor.detach().contiguous().numpy()


class _VectorOps:
    """Emits instructions on `count` numbers at once."""

    def __init__(self, builder: Any, number: Any, count: int) -> None:
        self.builder = builder
        self.count = count
        self.vector = ir.VectorType(number, count)

    def load(self, row: Any, column: Any) -> Any:
        return self.builder.load(self._address(row, column), align=1)

    def add_to(self, row: Any, column: Any, values: Any) -> None:
        total = self.builder.fadd(self.load(row, column), values, flags=_FLAGS)
        self.builder.store(total, self._address(row, column), align=1)

    def times(self, one: Any, other: Any) -> Any:
        """Multiply two vectors, or a vector and a single number."""
        if other.type != self.vector:
            first = self.builder.insert_element(self.vector(None), other, ir.IntType(32)(0))
            other = self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), self.count)(None))
        return self.builder.fmul(one, other, flags=_FLAGS)

    def zero(self) -> Any:
        """The address of a sum, which the compiler keeps in registers."""
        return cgutils.alloca_once_value(self.builder, self.vector(None))

    def accumulate(self, total: Any, values: Any) -> None:
        self.builder.store(self.builder.fadd(self.builder.load(total), values, flags=_FLAGS), total)

    def sum_of(self, total: Any) -> Any:
        builder = self.builder
        values = self.builder.load(total)
        count = self.count
        while count := count // 2:
            upper = ir.VectorType(ir.IntType(32), self.count)([(at + count) % self.count for at in range(self.count)])
            values = builder.fadd(values, builder.shuffle_vector(values, values, upper), flags=_FLAGS)
        return builder.extract_element(values, ir.IntType(32)(0))

    def _address(self, row: Any, column: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(row, [column]), self.vector.as_pointer())


def _spans(builder: Any, number: Any, length: Any, counts: tuple[int, ...]) -> Iterator[tuple[_VectorOps, Any]]:
    """Cover a row with as many of each count of lanes as fit. Each comes with its loop over first columns."""
    start = length.type(0)
    for count in counts:
        stop = builder.and_(length, length.type(-count))
        yield _VectorOps(builder, number, count), cgutils.for_range_slice(builder, start, stop, length.type(count))
        start = stop


def _dot(builder: Any, number: Any, left: Any, right: Any) -> Any:
    result = number(0)
    for ops, columns in _spans(builder, number, left.nitems, (_NARROW, 1)):
        total = ops.zero()
        with columns as (column, _):
            ops.accumulate(total, ops.times(ops.load(left.data, column), ops.load(right, column)))
        result = builder.fadd(result, ops.sum_of(total), flags=_FLAGS)
    return result


def _row(builder: Any, table: Any, rows: Any, entry: Any) -> Any:
    """Where `table[rows[entry]]` begins."""
    stride = builder.extract_value(table.strides, 0)
    row = builder.load(builder.gep(rows.data, [entry]))
    return cgutils.pointer_add(builder, table.data, builder.mul(builder.sext(row, stride.type), stride))


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` gets the builder, the type of the first array's numbers, and the arguments, with arrays unpacked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, numba.types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, context.get_value_type(signature.args[0].dtype), *arguments)

    return generate


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    """left @ right"""

    def emit(builder: Any, number: Any, left: Any, right: Any) -> Any:
        return _dot(builder, number, left, right.data)

    return left.dtype(left, right), _generator(emit)


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, row: Any) -> Any:
    """total += scale · row"""

    def emit(builder: Any, number: Any, total: Any, scale: Any, row: Any) -> None:
        for ops, columns in _spans(builder, number, total.nitems, (_NARROW, 1)):
            with columns as (column, _):
                ops.add_to(total.data, column, ops.times(ops.load(row.data, column), scale))

    return numba.void(total, total.dtype, row), _generator(emit)


@intrinsic
def add_rows(_: Any, total: Any, weights: Any, table: Any, rows: Any) -> Any:
    """total += weights @ table[rows]"""

    def emit(builder: Any, number: Any, total: Any, weights: Any, table: Any, rows: Any) -> None:
        for ops, columns in _spans(builder, number, total.nitems, (_WIDE, _NARROW, 1)):
            with columns as (column, _):
                running = ops.zero()
                with cgutils.for_range(builder, rows.nitems) as entry:
                    row = _row(builder, table, rows, entry.index)
                    weight = builder.gep(weights.data, [entry.index])
                    ops.accumulate(running, ops.times(ops.load(row, column), builder.load(weight)))
                ops.add_to(total.data, column, builder.load(running))

    return numba.void(total, weights, table, rows), _generator(emit)


@intrinsic
def spread_row(_: Any, table: Any, weights: Any, vector: Any, rows: Any, first: Any) -> Any:
    """table[rows − first] += outer(weights, vector)"""

    def emit(builder: Any, number: Any, table: Any, weights: Any, vector: Any, rows: Any, first: Any) -> None:
        shift = builder.mul(first, builder.extract_value(table.shape, 1))
        for ops, columns in _spans(builder, number, vector.nitems, (_WIDE, _NARROW, 1)):
            with columns as (column, _):
                values = ops.load(vector.data, column)
                place = builder.sub(column, shift)
                with cgutils.for_range(builder, rows.nitems) as entry:
                    row = _row(builder, table, rows, entry.index)
                    weight = builder.gep(weights.data, [entry.index])
                    ops.add_to(row, place, ops.times(values, builder.load(weight)))

    return numba.void(table, weights, vector, rows, numba.intp), _generator(emit)


@intrinsic
def copy_row(_: Any, target: Any, source: Any) -> Any:
    """target[:] = source"""

    def emit(builder: Any, number: Any, target: Any, source: Any) -> None:
        cgutils.raw_memcpy(builder, target.data, source.data, target.nitems, target.itemsize)

    return numba.void(target, source), _generator(emit)


@intrinsic
def prefetch(_: Any, row: Any) -> Any:
    """Start fetching a row that will be needed soon."""

    def emit(builder: Any, number: Any, row: Any) -> None:
        flag = ir.IntType(32)
        pointer = cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, row.nitems.type(0), row.nitems, row.nitems.type(_NARROW)) as (column, _):
            builder.call(fetch, [builder.bitcast(builder.gep(row.data, [column]), pointer), flag(0), flag(3), flag(1)])

    return numba.void(row), _generator(emit)


@numba.njit(inline="always")
def share_of_lists(offsets: np.ndarray, part: int, parts: int) -> range:
    """Split the lists into `parts` ranges that take about equally long, and return the range numbered `part`."""
    return range(_bound(offsets, part, parts), _bound(offsets, part + 1, parts))


@numba.njit
def _bound(offsets: np.ndarray, part: int, parts: int) -> int:
    low = 0
    high = len(offsets) - 1
    wanted = offsets[0] + (offsets[high] - offsets[0] + 2 * high) * part // parts
    while low < high:
        middle = (low + high) // 2
        if offsets[middle] + 2 * middle < wanted:
            low = middle + 1
        else:
            high = middle
    return low
