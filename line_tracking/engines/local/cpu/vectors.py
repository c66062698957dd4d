"""A type for kernels: `LANES` float32 numbers that stay in the processor's vector registers.

Left to itself, numba keeps a matrix product's sums in memory, at a fraction of the speed. Each function here emits a
few LLVM instructions that suit any processor. A kernel calls it without its first argument, the builder.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Few enough that four vectors of sums fit in the registers.
LANES = 64 if "+avx512f" in FEATURES else 16
CAN_MULTIPLY_PAIRS = "+avx512bf16" in FEATURES
TILE = 16  # the side of the square that `transpose` takes
LEAST_POWER = -40.0  # e to this is as good as zero, and much smaller numbers slow some processors
# For 2**x with x from -0.5 to 0.5, highest power first. It is within 3 in 10 million.
POLYNOMIAL = (1.3276472e-3, 9.6755413e-3, 5.5507133e-2, 2.4022120e-1, 6.9314697e-1, 1.0000001)

INT32 = ir.IntType(32)
FLOATS, WORDS, HALF_WORDS = (ir.VectorType(element, LANES) for element in (ir.FloatType(), INT32, ir.IntType(16)))
LANE_NUMBERS = WORDS(list(range(LANES)))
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

    def address(self, builder: ir.IRBuilder, index: list[ir.Value], held: ir.Type) -> ir.Value:
        pointer = cgutils.get_item_pointer(self.context, builder, self.kind, self.fields, index)
        return builder.bitcast(pointer, held.as_pointer())

    def address_of_word(self, builder: ir.IRBuilder, row: ir.Value, word: ir.Value, held: ir.Type) -> ir.Value:
        """In a matrix whose columns are counted in 32-bit words."""
        start = self.address(builder, [row, row.type(0)], INT32)
        return builder.bitcast(builder.gep(start, [word]), held.as_pointer())

    def left_in_row(self, builder: ir.IRBuilder, index: list[ir.Value]) -> ir.Value:
        return builder.sub(builder.extract_value(self.fields.shape, self.kind.ndim - 1), index[-1])


def _operand(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> Any:
    """An argument as the functions below take it. A float becomes a vector of that number."""
    if isinstance(kind, types.Array):
        return Array(context, kind, context.make_array(kind)(context, builder, value))
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return [_operand(context, builder, *member) for member in members]
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.intp)
    if isinstance(kind, types.Float):
        return _repeated(builder, context.cast(builder, value, kind, types.float32))
    return value


def _returns(result: types.Type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function that emits instructions callable in kernels."""

    def callable_in_kernels(emit: Callable[..., Any]) -> Callable[..., Any]:
        def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> Any:
            return emit(builder, *_operand(context, builder, signature.args[0], values[0]))

        return intrinsic(lambda typing_context, *kinds: (result(types.StarArgTuple.from_types(kinds)), lower))

    return callable_in_kernels


def _define_operator(operations: tuple[Callable[..., Any], ...], instruction: str) -> None:
    def result(left: types.Type, right: types.Type) -> types.Type | None:
        return VECTOR if VECTOR in (left, right) else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        left, right = (_operand(context, builder, *pair) for pair in zip(signature.args, values, strict=True))
        return getattr(builder, instruction)(left, right, flags=FUSED)

    for operation in operations:
        type_callable(operation)(lambda context: result)
        for kinds in ((VECTOR, VECTOR), (VECTOR, types.Float), (types.Float, VECTOR)):
            lower_builtin(operation, *kinds)(lower)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub,), "fsub")
_define_operator((operator.mul,), "fmul")
_define_operator((operator.truediv,), "fdiv")


@_returns(VECTOR)
def filled(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    return number


@_returns(VECTOR)
def load(builder: ir.IRBuilder, array: Array, index: list[ir.Value]) -> ir.Value:
    """The numbers from this index on. Lanes past the end of the row are zero."""
    stored = FLOATS if array.kind.dtype == types.float32 else HALF_WORDS
    address, left = array.address(builder, index, stored), array.left_in_row(builder, index)
    loaded = cgutils.alloca_once(builder, stored)
    with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(address, align=1), loaded)
        with part:
            name, mask = f"masked.load.{_suffix(stored)}", _lanes_before(builder, left)
            builder.store(_call(builder, name, stored, address, INT32(1), mask, stored(None)), loaded)
    if stored is FLOATS:
        return builder.load(loaded)
    return builder.bitcast(builder.shl(builder.zext(builder.load(loaded), WORDS), WORDS(16)), FLOATS)


@_returns(types.void)
def store(builder: ir.IRBuilder, array: Array, index: list[ir.Value], vector: ir.Value) -> None:
    """From this index on, and no further than the end of the row."""
    if array.kind.dtype != types.float32:
        rounded = builder.add(builder.bitcast(vector, WORDS), WORDS(0x8000))
        vector = builder.trunc(builder.lshr(rounded, WORDS(16)), HALF_WORDS)
    address, left = array.address(builder, index, vector.type), array.left_in_row(builder, index)
    with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(vector, address, align=1)
        with part:
            name, mask = f"masked.store.{_suffix(vector.type)}", _lanes_before(builder, left)
            _call(builder, name, ir.VoidType(), vector, address, INT32(1), mask)


@_returns(types.void)
def prefetch(builder: ir.IRBuilder, array: Array, index: list[ir.Value]) -> None:
    """Ask the processor to start reading the memory at this index."""
    for_reading, to_keep, is_data = INT32(0), INT32(2), INT32(1)
    _call(builder, "prefetch.p0", ir.VoidType(), array.address(builder, index, INT32), for_reading, to_keep, is_data)


@_returns(types.void)
def transpose(builder: ir.IRBuilder, source: Array, target: Array, row: ir.Value, column: ir.Value) -> None:
    """Copy the tile at `source[row, column]` to `target[column, row]`. Columns are counted in 32-bit words."""
    line = ir.VectorType(ir.FloatType(), TILE)
    lines = []
    for offset in map(row.type, range(TILE)):
        lines.append(builder.load(source.address_of_word(builder, builder.add(row, offset), column, line), align=1))
    # Riffling the top half into the bottom half, log2(TILE) times over, turns rows into columns.
    half = TILE // 2
    riffle = [lane + shift for lane in range(TILE) for shift in (0, TILE)]
    for _ in range(int(math.log2(TILE))):
        pairs = zip(lines[:half], lines[half:], strict=True)
        lines = [_shuffled(builder, *pair, lanes) for pair in pairs for lanes in (riffle[:TILE], riffle[TILE:])]
    for number, values in enumerate(lines):
        builder.store(
            values, target.address_of_word(builder, builder.add(column, row.type(number)), row, line), align=1
        )


@_returns(VECTOR)
def pairs_of(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    """Each lane holds a bfloat16 number of both vectors, as `add_products` takes them."""
    first, second = builder.bitcast(first, WORDS), builder.bitcast(second, WORDS)
    return builder.bitcast(builder.or_(builder.lshr(first, WORDS(16)), second), FLOATS)


@_returns(VECTOR)
def add_products(
    builder: ir.IRBuilder, sums: ir.Value, left: Array, index: list[ir.Value], right: ir.Value
) -> ir.Value:
    """`sums + left[index] * right`, with an index in 32-bit words."""
    factors = _repeated(builder, builder.load(left.address_of_word(builder, *index, ir.FloatType())))
    if left.kind.dtype == types.float32:
        return builder.fadd(sums, builder.fmul(factors, right, flags=FUSED), flags=FUSED)
    registers = []
    for start in range(0, LANES, 16):
        total, *pairs = (
            _shuffled(builder, part, part, list(range(start, start + 16))) for part in (sums, factors, right)
        )
        pairs = [builder.bitcast(part, ir.VectorType(INT32, 16)) for part in pairs]
        registers.append(_call(builder, "x86.avx512bf16.dpbf16ps.512", total.type, total, *pairs))
    halves = [_shuffled(builder, *pair, list(range(32))) for pair in (registers[:2], registers[2:])]
    return _shuffled(builder, *halves, list(range(64)))


@_returns(VECTOR)
def only_lanes(builder: ir.IRBuilder, vector: ir.Value, start: ir.Value, stop: ir.Value, other: ir.Value) -> ir.Value:
    """Lanes outside `range(start, stop)` take the other value."""
    kept = builder.and_(_lanes_before(builder, stop), builder.not_(_lanes_before(builder, start)))
    return builder.select(kept, vector, other)


@_returns(types.intp)
def first_above(builder: ir.IRBuilder, vector: ir.Value, bound: ir.Value) -> ir.Value:
    """The first lane that is above the bound, or `LANES` if none is."""
    above = builder.bitcast(builder.fcmp_ordered(">", vector, bound), ir.IntType(LANES))
    return builder.zext(builder.cttz(above, cgutils.false_bit), cgutils.intp_t)


@_returns(types.float32)
def lane_of(builder: ir.IRBuilder, vector: ir.Value, lane: ir.Value) -> ir.Value:
    return builder.extract_element(vector, lane)


def _maximum(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """A NaN on the left stays."""
    return builder.select(builder.fcmp_ordered(">", right, left), right, left)


maximum = _returns(VECTOR)(_maximum)


@_returns(VECTOR)
def exp(builder: ir.IRBuilder, powers: ir.Value) -> ir.Value:
    """For powers up to 80. Those below `LEAST_POWER` count as that."""
    bits = builder.fmul(_maximum(builder, powers, FLOATS(LEAST_POWER)), FLOATS(1 / math.log(2)))
    # Adding this rounds to a whole number, and leaves it in the lowest bits with the exponent's bias of 127.
    rounder = FLOATS(1.5 * 2**23 + 127)
    rounded = builder.fadd(bits, rounder)
    fraction = builder.fsub(bits, builder.fsub(rounded, rounder))
    series = FLOATS(POLYNOMIAL[0])
    for coefficient in POLYNOMIAL[1:]:
        series = builder.fadd(builder.fmul(series, fraction, flags=FUSED), FLOATS(coefficient), flags=FUSED)
    power_of_two = builder.bitcast(builder.shl(builder.bitcast(rounded, WORDS), WORDS(23)), FLOATS)
    return builder.fmul(series, power_of_two)


@_returns(types.float32)
def sum_of(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    return _folded(builder, vector, ir.IRBuilder.fadd)


@_returns(types.float32)
def largest_of(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    return _folded(builder, vector, _maximum)


def _folded(builder: ir.IRBuilder, vector: ir.Value, combine: Callable[..., ir.Value]) -> ir.Value:
    while (count := vector.type.count) > 1:
        low, high = list(range(count // 2)), list(range(count // 2, count))
        vector = combine(builder, _shuffled(builder, vector, vector, low), _shuffled(builder, vector, vector, high))
    return builder.extract_element(vector, INT32(0))


def _shuffled(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, lanes: list[int]) -> ir.Value:
    """These lanes of the two vectors laid end to end."""
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(lanes))(lanes))


def _repeated(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    vector = builder.insert_element(ir.VectorType(number.type, LANES)(ir.Undefined), number, INT32(0))
    return builder.shuffle_vector(vector, vector, WORDS(None))


def _lanes_before(builder: ir.IRBuilder, stop: ir.Value) -> ir.Value:
    return builder.icmp_signed("<", LANE_NUMBERS, _repeated(builder, builder.trunc(stop, INT32)))


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """One of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _suffix(stored: ir.VectorType) -> str:
    """How LLVM names the form of a function that takes this vector and a pointer."""
    return f"v{stored.count}{stored.element.intrinsic_name}.p0"
