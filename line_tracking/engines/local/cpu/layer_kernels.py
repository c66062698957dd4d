"""Steps of a transformer's layer that take PyTorch many passes over memory, each in one pass."""

import math

import numpy as np

from line_tracking.engines.local.cpu.compiling import kernel
from line_tracking.engines.local.cpu.vector_type import LANES
from line_tracking.engines.local.cpu.vectors import filled, finite_or_zero, load, store, sum_of


@kernel
def rms_norm(states: np.ndarray, scales: np.ndarray, epsilon: float, output: np.ndarray) -> None:
    """`states` and `output` are (tokens, width)."""
    tokens, width = states.shape
    for token in range(tokens):
        squares = filled(0.0)
        for lane in range(0, width, LANES):
            numbers = load(states, (token, lane))
            squares += numbers * numbers
        shrink = 1.0 / math.sqrt(sum_of(squares) / width + epsilon)
        for lane in range(0, width, LANES):
            store(output, (token, lane), load(states, (token, lane)) * shrink * load(scales, (lane,)))


@kernel
def rotate_and_store(
    projected: np.ndarray, cos: np.ndarray, sin: np.ndarray, written: np.ndarray, queries: np.ndarray, cache: np.ndarray
) -> None:
    """Rotate the queries into `queries`, and put token t's rotated keys and its values in slot `written[t]`.

    In every array, a head's numbers are split in two halves, (2, size / 2). `projected` has the query heads, then the
    key heads, then the value heads. `cache` is (key heads, slots, keys or values). An overflow in a value moves to
    its key, as in `attention.attend`.
    """
    tokens, heads, _, half = queries.shape
    key_heads = len(cache)
    for token in range(tokens):
        slot = written[token]
        for lane in range(0, half, LANES):
            cosines, sines = load(cos, (token, 0, lane)), load(sin, (token, 0, lane))
            for head in range(heads + key_heads):
                low, high = load(projected, (token, head, 0, lane)), load(projected, (token, head, 1, lane))
                low, high = low * cosines - high * sines, high * cosines + low * sines
                for side in range(2):
                    rotated = high if side else low
                    if head < heads:
                        store(queries, (token, head, side, lane), rotated)
                    else:
                        value = load(projected, (token, head + key_heads, side, lane))
                        store(cache, (head - heads, slot, 0, side, lane), rotated + value * 0.0)
                        store(cache, (head - heads, slot, 1, side, lane), finite_or_zero(value))
