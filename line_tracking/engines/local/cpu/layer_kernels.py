"""Steps of a transformer's layer that take PyTorch many passes over memory, each in one pass."""

import math

import numpy as np

from line_tracking.engines.local.cpu.compiling import kernel
from line_tracking.engines.local.cpu.vector_type import LANES
from line_tracking.engines.local.cpu.vectors import filled, load, store, sum_of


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
    key heads, then the value heads. `cache` is (key heads, slots, keys or values).
    """
    tokens, heads, _, half = queries.shape
    key_heads = len(cache)
    for token in range(tokens):
        slot = written[token]
        for lane in range(0, half, LANES):
            cosines, sines = load(cos, (token, 0, lane)), load(sin, (token, 0, lane))
            for head in range(heads + 2 * key_heads):
                low, high = load(projected, (token, head, 0, lane)), load(projected, (token, head, 1, lane))
                is_value = head >= heads + key_heads
                if not is_value:
                    low, high = low * cosines - high * sines, high * cosines + low * sines
                if head < heads:
                    store(queries, (token, head, 0, lane), low)
                    store(queries, (token, head, 1, lane), high)
                else:
                    key_or_value = 1 if is_value else 0
                    key_head = head - heads - key_or_value * key_heads
                    store(cache, (key_head, slot, key_or_value, 0, lane), low)
                    store(cache, (key_head, slot, key_or_value, 1, lane), high)
