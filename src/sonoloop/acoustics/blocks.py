"""A block of floats that Numba keeps in vector registers, and four operations on it.

Numba keeps an array of running sums in memory, which halves the speed of summing an ensemble.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

BLOCK = 64  # floats: the I and Q of 32 pulses
_VECTOR, _LANES = ir.VectorType(ir.FloatType(), BLOCK), ir.VectorType(ir.IntType(32), BLOCK)


class _Block(numba.types.Type):
    """The block, as Numba's type checker sees it."""


_BLOCK = _Block("Block")
register_model(_Block)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the block at a flat index, the second argument, in the first."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _zero_block(typing: Any) -> Any:
    return _BLOCK(), lambda *_: _VECTOR(None)


def _load_block(typing: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _BLOCK(array, numba.intp), generate


def _add_scaled(typing: Any, total: Any, scale: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, scale, block = arguments
        first = builder.insert_element(_VECTOR(None), scale, ir.IntType(32)(0))
        every = builder.shuffle_vector(first, first, _LANES(None))
        return builder.fadd(total, builder.fmul(every, block, flags=["fast"]), flags=["fast"])

    return _BLOCK(_BLOCK, numba.float32, _BLOCK), generate


def _store_complex(typing: Any, array: Any, start: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = arguments[2:]
        swapped = builder.shuffle_vector(b, b, _LANES([n ^ 1 for n in range(BLOCK)]))
        total = builder.fadd(a, builder.fmul(swapped, _VECTOR([-1.0, 1.0] * (BLOCK // 2))))
        builder.store(total, _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return numba.none(array, numba.intp, _BLOCK, _BLOCK), generate


zero_block: Any = intrinsic(_zero_block)
load_block: Any = intrinsic(_load_block)  # array.flat[start : start + BLOCK]
add_scaled: Any = intrinsic(_add_scaled)  # total + scale * block
store_complex: Any = intrinsic(_store_complex)  # writes a + ib there, taking pairs as complex
