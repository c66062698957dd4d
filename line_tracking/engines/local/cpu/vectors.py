"""What kernels can do with vectors. Each function emits a few LLVM instructions, which LLVM suits to the processor."""

import math
from collections.abc import Callable, Sequence

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils

from line_tracking.engines.local.cpu.vector_type import (
    FLOATS,
    FUSED,
    HALF_WORDS,
    INT32,
    LANES,
    VECTOR,
    WORDS,
    Array,
    repeated,
    returns,
)

TILE = 16  # the side of the square that `transpose` takes
WORDS_A_REGISTER = 16  # with AVX-512
LEAST_POWER = -40.0  # e to this is as good as zero, and much smaller numbers slow some processors
# For 2**x with x from -0.5 to 0.5, highest power first. It is within 3 in 10 million.
POLYNOMIAL = (1.3276472e-3, 9.6755413e-3, 5.5507133e-2, 2.4022120e-1, 6.9314697e-1, 1.0000001)


@returns(VECTOR)
def filled(builder: IRBuilder, number: Value) -> Value:
    return number


@returns(VECTOR)
def load(builder: IRBuilder, array: Array, index: list[Value]) -> Value:
    """The numbers from this index on. Lanes past the end of the row are zero."""
    stored = FLOATS if array.is_float32 else HALF_WORDS
    address, left = array.address(builder, index, stored), array.left_in_row(builder, index)
    loaded = cgutils.alloca_once(builder, stored)
    with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(address, align=1), loaded)
        with part:
            name, mask = f"masked.load.{_suffix(stored)}", _lanes_before(builder, left)
            builder.store(_call(builder, name, stored, address, INT32(1), mask, stored(None)), loaded)
    if array.is_float32:
        return builder.load(loaded)
    # A bfloat16 is the upper half of a float32.
    return builder.bitcast(builder.shl(builder.zext(builder.load(loaded), WORDS), WORDS(16)), FLOATS)


@returns(types.void)
def store(builder: IRBuilder, array: Array, index: list[Value], vector: Value) -> None:
    """From this index on, and no further than the end of the row."""
    if not array.is_float32:
        rounded = builder.add(builder.bitcast(vector, WORDS), WORDS(0x8000))
        vector = builder.trunc(builder.lshr(rounded, WORDS(16)), HALF_WORDS)
    address, left = array.address(builder, index, vector.type), array.left_in_row(builder, index)
    with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(vector, address, align=1)
        with part:
            name, mask = f"masked.store.{_suffix(vector.type)}", _lanes_before(builder, left)
            _call(builder, name, ir.VoidType(), vector, address, INT32(1), mask)


@returns(types.void)
def prefetch(builder: IRBuilder, array: Array, index: list[Value]) -> None:
    """Ask the processor to start reading the memory at this index."""
    for_reading, to_keep, is_data = INT32(0), INT32(2), INT32(1)
    _call(builder, "prefetch.p0", ir.VoidType(), array.address(builder, index, INT32), for_reading, to_keep, is_data)


@returns(types.void)
def transpose(builder: IRBuilder, source: Array, target: Array, row: Value, column: Value) -> None:
    """Copy the tile at `source[row, column]` to `target[column, row]`. Columns are counted in 32-bit words."""
    line_type, lines = ir.VectorType(INT32, TILE), []
    for offset in range(TILE):
        address = source.address_of_word(builder, builder.add(row, row.type(offset)), column, line_type)
        lines.append(builder.load(address, align=1))
    # Riffling the top half into the bottom half, log2(TILE) times over, turns rows into columns.
    riffle = [lane + shift for lane in range(TILE) for shift in (0, TILE)]
    for _ in range(int(math.log2(TILE))):
        pairs = zip(lines[: TILE // 2], lines[TILE // 2 :], strict=True)
        lines = [_shuffled(builder, *pair, lanes) for pair in pairs for lanes in (riffle[:TILE], riffle[TILE:])]
    for offset, line in enumerate(lines):
        address = target.address_of_word(builder, builder.add(column, column.type(offset)), row, line_type)
        builder.store(line, address, align=1)


@returns(VECTOR)
def pairs_of(builder: IRBuilder, first: Value, second: Value) -> Value:
    """For two vectors that were loaded from bfloat16: each lane holds a number of both, as `add_products` wants."""
    first, second = builder.bitcast(first, WORDS), builder.bitcast(second, WORDS)
    return builder.bitcast(builder.or_(builder.lshr(first, WORDS(16)), second), FLOATS)


@returns(VECTOR)
def add_products(builder: IRBuilder, sums: Value, left: Array, row: Value, word: Value, right: Value) -> Value:
    """`sums + left[row, word] * right`.

    If `left` is bfloat16, its word and each lane of `right` are pairs, and both products are added. That is twice as
    fast, but only for a processor that `CAN_MULTIPLY_PAIRS`.
    """
    factors = repeated(builder, builder.load(left.address_of_word(builder, row, word, ir.FloatType())))
    if left.is_float32:
        return builder.fadd(sums, builder.fmul(factors, right, flags=FUSED), flags=FUSED)
    operands, registers = (sums, builder.bitcast(factors, WORDS), builder.bitcast(right, WORDS)), []
    for start in range(0, LANES, WORDS_A_REGISTER):
        parts = [_shuffled(builder, vector, vector, range(start, start + WORDS_A_REGISTER)) for vector in operands]
        registers.append(_call(builder, "x86.avx512bf16.dpbf16ps.512", parts[0].type, *parts))
    low = _shuffled(builder, registers[0], registers[1], range(LANES // 2))
    high = _shuffled(builder, registers[2], registers[3], range(LANES // 2))
    return _shuffled(builder, low, high, range(LANES))


@returns(VECTOR)
def only_lanes(builder: IRBuilder, vector: Value, start: Value, stop: Value, other: Value) -> Value:
    """Lanes outside `range(start, stop)` take the other value."""
    kept = builder.and_(_lanes_before(builder, stop), builder.not_(_lanes_before(builder, start)))
    return builder.select(kept, vector, other)


@returns(types.intp)
def first_above(builder: IRBuilder, vector: Value, bound: Value) -> Value:
    """The first lane that is above the bound, or `LANES` if none is."""
    above = builder.bitcast(builder.fcmp_ordered(">", vector, bound), ir.IntType(LANES))
    return builder.zext(builder.cttz(above, cgutils.false_bit), cgutils.intp_t)


@returns(types.float32)
def lane_of(builder: IRBuilder, vector: Value, lane: Value) -> Value:
    return builder.extract_element(vector, lane)


@returns(VECTOR)
def at_least(builder: IRBuilder, vector: Value, least: Value) -> Value:
    return _maximum(builder, vector, least)


@returns(VECTOR)
def finite_or_zero(builder: IRBuilder, vector: Value) -> Value:
    is_finite = builder.fcmp_ordered("==", builder.fsub(vector, vector), FLOATS(0.0))
    return builder.select(is_finite, vector, FLOATS(0.0))


@returns(VECTOR)
def exp(builder: IRBuilder, powers: Value) -> Value:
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


@returns(types.float32)
def sum_of(builder: IRBuilder, vector: Value) -> Value:
    return _folded(builder, vector, IRBuilder.fadd)


@returns(types.float32)
def largest_of(builder: IRBuilder, vector: Value) -> Value:
    return _folded(builder, vector, _maximum)


def _maximum(builder: IRBuilder, left: Value, right: Value) -> Value:
    """A NaN on the left stays, so that a model's overflow is not hidden."""
    return builder.select(builder.fcmp_ordered(">", right, left), right, left)


def _folded(builder: IRBuilder, vector: Value, combine: Callable[..., Value]) -> Value:
    while (count := vector.type.count) > 1:
        low = _shuffled(builder, vector, vector, range(count // 2))
        high = _shuffled(builder, vector, vector, range(count // 2, count))
        vector = combine(builder, low, high)
    return builder.extract_element(vector, INT32(0))


def _shuffled(builder: IRBuilder, left: Value, right: Value, lanes: Sequence[int]) -> Value:
    """These lanes of the two vectors laid end to end."""
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(lanes))(list(lanes)))


def _lanes_before(builder: IRBuilder, stop: Value) -> Value:
    return builder.icmp_signed("<", WORDS(list(range(LANES))), repeated(builder, builder.trunc(stop, INT32)))


def _call(builder: IRBuilder, name: str, result: ir.Type, *arguments: Value) -> Value:
    """One of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _suffix(stored: ir.VectorType) -> str:
    """How LLVM names the form of a function that takes this vector and a pointer."""
    return f"v{stored.count}{stored.element.intrinsic_name}.p0"
