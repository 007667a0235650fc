"""Weights that decay towards zero become denormal numbers, which slow every product on an x86 processor."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bench.kit.jit import compiled

_FLUSH_TO_ZERO = 1 << 15


def flush_denormal_results() -> None:
    """In this thread, and those that it starts.

    `torch.set_flush_denormal` would also read denormal inputs as zero, on which SciPy's k-d tree recurses without end.
    """
    if platform.machine().lower() in ("x86_64", "amd64"):
        _set_flush_bit()


@compiled()
def _set_flush_bit() -> None:
    _set_in_control_register(_FLUSH_TO_ZERO)


@intrinsic
def _set_in_control_register(context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        register = cgutils.alloca_once(builder, ir.IntType(32))
        address = builder.bitcast(register, cgutils.voidptr_t)
        access = ir.FunctionType(ir.VoidType(), [address.type])
        read, write = (
            cgutils.get_or_insert_function(builder.module, access, f"llvm.x86.sse.{name}")
            for name in ("stmxcsr", "ldmxcsr")
        )
        builder.call(read, [address])
        builder.store(builder.or_(builder.load(register), arguments[0]), register)
        builder.call(write, [address])

    return types.void(types.int32), generate
