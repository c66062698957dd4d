"""Flash attention over the slot cache. A chunk of slots is read once for all the neighbouring tokens that share it.

A task takes one key head and a few tokens. Its rows are those tokens' query heads, token after token.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from line_tracking.engines.local.cpu import vectors
from line_tracking.engines.local.cpu.compiling import parallel_kernel, part_of_kernel
from line_tracking.engines.local.cpu.vector_type import LANES
from line_tracking.engines.local.cpu.vectors import TILE, add_products, exp, filled, load, store

MOST_TOKENS_A_TASK = 32
SLOTS_AHEAD, BYTES_A_CACHE_LINE = 16, 64
LOWEST_SCORE = -1e30  # finite, so that a chunk with nothing in view gives no NaN


# The columns of a chunk: the range of tokens that read it, where it starts in `slots` and in the text, and its length.
FIRST_TOKEN, STOP_TOKEN, START, POSITION, COUNT = range(5)


class Reads(NamedTuple):
    """Which token reads which slots. A chunk holds up to `LANES` slots, for consecutive positions."""

    positions: np.ndarray  # of each token
    slots: np.ndarray  # of all chunks, end to end
    chunks: np.ndarray  # a row each, with the columns above


class Settings(NamedTuple):
    scale: float
    softcap: float  # or 0
    window: int


class Scratch(NamedTuple):
    """One thread's arrays. Those that are multiplied hold 32-bit words: a float32 number, or a pair in bfloat16."""

    queries: np.ndarray  # (rows, size)
    scores: np.ndarray  # (rows, slots)
    weights: np.ndarray  # (rows, slots)
    tops: np.ndarray  # (rows,): the highest score so far, which the next two are relative to
    totals: np.ndarray  # (rows, lanes): the weights so far
    sums: np.ndarray  # (rows, size): the weighted values so far
    keys: np.ndarray  # (slots, size)
    keys_across: np.ndarray  # (words of size, slots)
    values: np.ndarray  # (words of slots, size)


@parallel_kernel
def attend(
    threads: int,
    queries: np.ndarray,
    cache: np.ndarray,
    reads: Reads,
    settings: Settings,
    output: np.ndarray,
    log_totals: np.ndarray,
) -> None:
    """`queries` and `output` are (tokens, heads, size), and `cache` is (key heads, slots, keys or values, size)."""
    for thread in numba.prange(threads):
        _run_tasks(np.int64(thread), threads, queries, cache, reads, settings, output, log_totals)


@part_of_kernel
def _run_tasks(
    thread: int,
    threads: int,
    queries: np.ndarray,
    cache: np.ndarray,
    reads: Reads,
    settings: Settings,
    output: np.ndarray,
    log_totals: np.ndarray,
) -> None:
    tokens, heads, size = queries.shape
    key_heads, group = len(cache), heads // len(cache)
    tokens_a_task = min(MOST_TOKENS_A_TASK, math.ceil(tokens / threads))
    scratch = _new_scratch(tokens_a_task * group, queries)
    for task in range(thread, math.ceil(tokens / tokens_a_task) * key_heads, threads):
        first, key_head = task // key_heads * tokens_a_task, task % key_heads
        stop = min(first + tokens_a_task, tokens)
        for row in range((stop - first) * group):
            token, head = first + row // group, key_head * group + row % group
            scratch.tops[row] = LOWEST_SCORE
            store(scratch.totals, (row, 0), filled(0.0))
            for lane in range(0, size, LANES):
                store(scratch.queries, (row, lane), load(queries, (token, head, lane)))
                store(scratch.sums, (row, lane), filled(0.0))
        _read_chunks(scratch, cache, reads, settings, key_head, group, first, stop)
        for row in range((stop - first) * group):
            token, head = first + row // group, key_head * group + row % group
            total = vectors.sum_of(load(scratch.totals, (row, 0)))
            log_totals[token, head] = scratch.tops[row] + math.log(total)
            for lane in range(0, size, LANES):
                store(output, (token, head, lane), load(scratch.sums, (row, lane)) * (1.0 / total))


@part_of_kernel
def _new_scratch(rows: int, queries: np.ndarray) -> Scratch:
    width = math.ceil(queries.shape[2] / LANES) * LANES
    return Scratch(
        queries=np.empty((rows, width), queries.dtype),
        scores=np.empty((rows, LANES), np.float32),
        weights=np.empty((rows, LANES), queries.dtype),
        tops=np.empty(rows, np.float32),
        totals=np.empty((rows, LANES), np.float32),
        sums=np.empty((rows, width), np.float32),
        keys=np.empty((LANES, width), queries.dtype),
        keys_across=np.empty((width, LANES), np.float32),
        values=np.empty((LANES, width), np.float32),
    )


@part_of_kernel
def _read_chunks(
    scratch: Scratch,
    cache: np.ndarray,
    reads: Reads,
    settings: Settings,
    key_head: int,
    group: int,
    first: int,
    stop: int,
) -> None:
    """Add to the task's sums every chunk that one of its tokens sees."""
    positions, chunks = reads.positions, reads.chunks
    per_word = 4 // scratch.keys.itemsize
    words_a_key = math.ceil(cache.shape[3] / per_word)
    for chunk in range(len(chunks)):
        begin, end = max(chunks[chunk, FIRST_TOKEN], first), min(chunks[chunk, STOP_TOKEN], stop)
        start, position, count = chunks[chunk, START], chunks[chunk, POSITION], chunks[chunk, COUNT]
        # Leave out the tokens that come before the chunk, or whose window has passed it.
        too_late = position + count - 1 + settings.window
        while begin < end and not position <= positions[begin] < too_late:
            begin += 1
        while begin < end and not position <= positions[end - 1] < too_late:
            end -= 1
        if begin >= end:
            continue
        first_row, stop_row = (begin - first) * group, (end - first) * group
        _copy_chunk(scratch, cache, key_head, reads.slots, start, count)
        for row in range(first_row, stop_row):
            store(scratch.scores, (row, 0), filled(0.0))
        _add_product(scratch.scores, scratch.queries, scratch.keys_across, first_row, stop_row, words_a_key)
        for token in range(begin, end):
            seen = positions[token] + 1 - position
            for member in range(group):
                _weigh(scratch, settings, (token - first) * group + member, seen - settings.window, min(seen, count))
        _add_product(scratch.sums, scratch.weights, scratch.values, first_row, stop_row, math.ceil(count / per_word))


@part_of_kernel
def _copy_chunk(scratch: Scratch, cache: np.ndarray, key_head: int, slots: np.ndarray, start: int, count: int) -> None:
    """Lay the chunk's keys and values out for `_add_product`."""
    size, per_word = cache.shape[3], 4 // scratch.keys.itemsize
    for at in range(count):
        # Slots lie anywhere, so the processor can't foresee them. A slot's values follow its keys in memory.
        coming = slots[min(start + at + SLOTS_AHEAD, len(slots) - 1)]
        for number in range(0, 2 * size, BYTES_A_CACHE_LINE // cache.itemsize):
            vectors.prefetch(cache, (key_head, coming, 0, number))
        for lane in range(0, size, LANES):
            store(scratch.keys, (at, lane), load(cache, (key_head, slots[start + at], 0, lane)))
    for at in range(0, count, TILE):
        for word in range(0, math.ceil(size / per_word), TILE):
            vectors.transpose(scratch.keys, scratch.keys_across, at, word)
    for at in range(0, count, per_word):
        slot, next_slot = slots[start + at], slots[start + min(at + 1, count - 1)]
        for lane in range(0, size, LANES):
            values = load(cache, (key_head, slot, 1, lane))
            if per_word == 2:
                values = vectors.pairs_of(values, load(cache, (key_head, next_slot, 1, lane)))
            store(scratch.values, (at // per_word, lane), values)


@part_of_kernel
def _weigh(scratch: Scratch, settings: Settings, row: int, start: int, stop: int) -> None:
    """Turn a row's scores into weights, which are next to nothing outside the slots `start:stop` that it sees.

    A new top score shrinks all that came before.
    """
    scores = load(scratch.scores, (row, 0)) * settings.scale
    if settings.softcap:
        scores = settings.softcap * _tanh(scores / settings.softcap)
    if start > 0 or stop < LANES:
        scores = vectors.only_lanes(scores, start, stop, -math.inf)
    totals = load(scratch.totals, (row, 0))
    if vectors.first_above(scores, scratch.tops[row]) < LANES:
        top = vectors.largest_of(scores)
        shrink = exp(filled(scratch.tops[row] - top))
        scratch.tops[row] = top
        totals = totals * shrink
        for lane in range(0, scratch.sums.shape[1], LANES):
            store(scratch.sums, (row, lane), load(scratch.sums, (row, lane)) * shrink)
    weights = exp(scores - scratch.tops[row])
    store(scratch.weights, (row, 0), weights)
    store(scratch.totals, (row, 0), totals + weights)


@part_of_kernel
def _tanh(numbers: Any) -> Any:
    falling = exp(vectors.at_least(numbers, -20.0) * -2.0)
    return (1.0 - falling) / (1.0 + falling)


@part_of_kernel
def _add_product(sums: np.ndarray, left: np.ndarray, right: np.ndarray, begin: int, end: int, words: int) -> None:
    """`sums[begin:end] += left[begin:end, :words] @ right[:words]`, four rows at a time."""
    for a in range(begin, end, 4):
        b, c, d = min(a + 1, end - 1), min(a + 2, end - 1), min(a + 3, end - 1)  # the last row may stand for several
        for lane in range(0, sums.shape[1], LANES):
            sum_a, sum_b = load(sums, (a, lane)), load(sums, (b, lane))
            sum_c, sum_d = load(sums, (c, lane)), load(sums, (d, lane))
            for word in range(words):
                factors = load(right, (word, lane))
                sum_a = add_products(sum_a, left, a, word, factors)
                sum_b = add_products(sum_b, left, b, word, factors)
                sum_c = add_products(sum_c, left, c, word, factors)
                sum_d = add_products(sum_d, left, d, word, factors)
            store(sums, (a, lane), sum_a)
            store(sums, (b, lane), sum_b)
            store(sums, (c, lane), sum_c)
            store(sums, (d, lane), sum_d)
