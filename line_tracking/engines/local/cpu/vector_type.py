"""Teach numba a type that it lacks: `LANES` float32 numbers that stay in the processor's vector registers.

Left to itself, numba keeps a matrix product's sums in memory, at a fraction of the speed. Vectors and floats can be
added, subtracted, multiplied and divided. `vectors.py` has the other operations.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES  # type: ignore[attr-defined]
# Few enough that four vectors of sums fit in the registers.
LANES = 64 if "+avx512f" in FEATURES else 16
CAN_MULTIPLY_PAIRS = "+avx512bf16" in FEATURES

INT32 = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
WORDS = ir.VectorType(INT32, LANES)
HALF_WORDS = ir.VectorType(ir.IntType(16), LANES)
FUSED = ("contract",)  # a product and a sum may become one instruction


class VectorType(types.Type):
    pass


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, FLOATS)


VECTOR = VectorType("Vector")


@dataclass
class Array:
    """A kernel's array, of float32 or of the bits of bfloat16. Its last axis is contiguous."""

    context: Any
    kind: types.Array
    fields: Any

    @property
    def is_float32(self) -> bool:
        return self.kind.dtype == types.float32

    def address(self, builder: ir.IRBuilder, index: list[ir.Value], held: ir.Type) -> ir.Value:
        pointer = cgutils.get_item_pointer(self.context, builder, self.kind, self.fields, index)
        return builder.bitcast(pointer, held.as_pointer())

    def address_of_word(self, builder: ir.IRBuilder, row: ir.Value, word: ir.Value, held: ir.Type) -> ir.Value:
        """In a matrix whose columns are counted in 32-bit words."""
        start = self.address(builder, [row, row.type(0)], INT32)
        return builder.bitcast(builder.gep(start, [word]), held.as_pointer())

    def left_in_row(self, builder: ir.IRBuilder, index: list[ir.Value]) -> ir.Value:
        return builder.sub(builder.extract_value(self.fields.shape, self.kind.ndim - 1), index[-1])


def returns(result: types.Type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Let kernels call a function that emits LLVM instructions. They leave out its first argument, the builder."""

    def callable_in_kernels(emit: Callable[..., Any]) -> Callable[..., Any]:
        def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> Any:
            return emit(builder, *_operand(context, builder, signature.args[0], values[0]))

        def with_types(typing_context: Any, *kinds: types.Type) -> tuple[Any, Callable[..., Any]]:
            return result(types.StarArgTuple.from_types(kinds)), lower

        return intrinsic(with_types)

    return callable_in_kernels


def repeated(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    vector = builder.insert_element(ir.VectorType(number.type, LANES)(ir.Undefined), number, INT32(0))
    return builder.shuffle_vector(vector, vector, WORDS(None))


def _operand(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> Any:
    """An argument as the operations take it. A tuple becomes a list, and a float a vector of that number."""
    if isinstance(kind, types.Array):
        return Array(context, kind, context.make_array(kind)(context, builder, value))
    if isinstance(kind, types.Tuple | types.UniTuple):
        members = zip(kind.types, cgutils.unpack_tuple(builder, value), strict=True)
        return [_operand(context, builder, *member) for member in members]
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.intp)
    if isinstance(kind, types.Float):
        return repeated(builder, context.cast(builder, value, kind, types.float32))
    return value


def _define_operator(operation: Callable[..., Any], instruction: Callable[..., ir.Value]) -> None:
    def result(left: types.Type, right: types.Type) -> types.Type | None:
        return VECTOR if VECTOR in (left, right) else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        left, right = (_operand(context, builder, *pair) for pair in zip(signature.args, values, strict=True))
        return instruction(builder, left, right, flags=FUSED)

    type_callable(operation)(lambda context: result)
    for kinds in ((VECTOR, VECTOR), (VECTOR, types.Float), (types.Float, VECTOR)):
        lower_builtin(operation, *kinds)(lower)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.iadd, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
