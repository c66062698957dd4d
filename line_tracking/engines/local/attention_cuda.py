"""Attention on a GPU: flash attention that reads the cache in place."""

import numpy as np
import torch
import triton
import triton.language as tl

from line_tracking.engines.local.batch import Batch

# A shorter common prefix isn't worth a pass of its own.
SHORTEST_SHARED_PASS = 32


class CudaAttention:
    """A token attends to `slots[:shared]`, which are the same for all, and to `slots[start:stop]` of its own."""

    def __init__(self, batch: Batch, cache: torch.Tensor) -> None:
        self.cache, self.shared = cache, _shared_by_all(batch)
        slots, starts = batch.parts[0].slots[: self.shared], []
        for part in batch.parts:
            starts += [len(slots)] * len(part.rows)
            slots += part.slots[self.shared :]
        arrays = (np.array(slots), np.array(starts), batch.positions)
        self.slots, self.starts, self.positions = (torch.from_numpy(array).to(cache.device) for array in arrays)
        self.stops = self.starts + self.positions + 1 - self.shared
        self._spans: dict[int | None, list[tuple[torch.Tensor, torch.Tensor]]] = {}

    @staticmethod
    def empty_cache(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=device)

    def read(
        self, layer: int, queries: torch.Tensor, scale: float, window: int | None, softcap: float | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        own_span, *shared_spans = self._spans_within(window)
        output, log_totals = self._pass(layer, queries, *own_span, scale, softcap, overlapping=False)
        if shared_spans:
            [span] = shared_spans
            # Two softmaxes over separate slots merge by each one's share of their summed denominators.
            shared_output, shared_log_totals = self._pass(layer, queries, *span, scale, softcap, overlapping=True)
            output.lerp_(shared_output, (shared_log_totals - log_totals).sigmoid_()[..., None].to(output.dtype))
            log_totals = log_totals.logaddexp(shared_log_totals)
        return output, log_totals

    def _spans_within(self, window: int | None) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """The starts and stops of the tokens' own slots, and of the shared slots if there are any."""
        if window not in self._spans:
            spans = [(self.starts if window is None else torch.maximum(self.starts, self.stops - window), self.stops)]
            if self.shared:
                ends = torch.full_like(self.stops, self.shared)
                firsts = (self.positions + 1 - window).clamp(0, self.shared) if window else torch.zeros_like(ends)
                spans.append((firsts, ends))
            self._spans[window] = spans
        return self._spans[window]

    def _pass(
        self,
        layer: int,
        queries: torch.Tensor,
        starts: torch.Tensor,
        stops: torch.Tensor,
        scale: float,
        softcap: float | None,
        overlapping: bool,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """If the spans are `overlapping`, a program may as well take many tokens."""
        keys, values = self.cache[layer]
        tokens, heads, size = queries.shape
        key_heads = keys.shape[1]
        group = heads // key_heads
        output = torch.empty_like(queries)
        log_totals = queries.new_empty((tokens, heads), dtype=torch.float32)
        shape = tiles(size, queries.element_size(), overlapping)
        with torch.cuda.device_of(queries):
            _attend[triton.cdiv(tokens * group, shape["ROWS"]), key_heads](
                queries, keys, values, self.slots, starts, stops, output, log_totals, tokens, scale,
                SOFTCAP=softcap or 0.0, KEY_HEADS=key_heads, GROUP=group, **shape,
            )  # fmt: skip
        return output, log_totals


def _shared_by_all(batch: Batch) -> int:
    """How many slots every part starts with. They come before every token of the batch."""
    common = min((part.common for part in batch.parts[1:]), default=0)
    shared = min(common, int(batch.positions.min()))
    return shared if shared >= SHORTEST_SHARED_PASS else 0


def tiles(size: int, element_bytes: int, overlapping: bool) -> dict[str, int]:
    """How much a program takes at once. With wide heads, large tiles would overflow a GPU's shared memory."""
    roomy = size * element_bytes <= 256
    rows = 64 if overlapping and roomy else 16
    columns = 64 if roomy else 16
    return {"SIZE": size, "WIDTH": max(16, triton.next_power_of_2(size)), "ROWS": rows, "COLUMNS": columns}


@triton.jit(do_not_specialize=["tokens"])
def _attend(
    queries: tl.tensor, keys: tl.tensor, values: tl.tensor, slots: tl.tensor, starts: tl.tensor, stops: tl.tensor,
    output: tl.tensor, log_total: tl.tensor, tokens: int, scale: float,
    SOFTCAP: tl.constexpr, KEY_HEADS: tl.constexpr, GROUP: tl.constexpr, SIZE: tl.constexpr,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    """One program takes one key head, and ROWS of the (token, query head) pairs that read it."""
    key_head = tl.program_id(1)
    pair = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    token = tl.minimum(pair // GROUP, tokens - 1)
    row = (token * KEY_HEADS + key_head) * GROUP + pair % GROUP
    width = tl.arange(0, WIDTH)[None, :]
    query = tl.load(queries + row[:, None] * SIZE + width, mask=width < SIZE, other=0.0)
    start, stop = tl.load(starts + token), tl.load(stops + token)
    last = tl.max(stop)

    top = tl.full([ROWS], -1e30, tl.float32)
    total = tl.zeros([ROWS], tl.float32)
    summed = tl.zeros([ROWS, WIDTH], tl.float32)
    for first in range(tl.min(start), last, COLUMNS):
        read = first + tl.arange(0, COLUMNS)
        slot = tl.load(slots + read, mask=read < last, other=0).to(tl.int64)
        address = (slot[:, None] * KEY_HEADS + key_head) * SIZE + width
        present = (read[:, None] < last) & (width < SIZE)
        key = tl.load(keys + address, mask=present, other=0.0)
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
        if SOFTCAP > 0:
            scores = (2 * tl.sigmoid(2 * scores / SOFTCAP) - 1) * SOFTCAP
        scores = tl.where((read[None, :] >= start[:, None]) & (read[None, :] < stop[:, None]), scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        value = tl.load(values + address, mask=present, other=0.0)
        summed = summed * decay[:, None] + tl.dot(weights.to(value.dtype), value, input_precision="ieee")
        total, top = total * decay + tl.sum(weights, 1), new_top

    total = tl.maximum(total, 1e-30)  # for a token with nothing in view
    real = pair < tokens * GROUP
    tl.store(output + row[:, None] * SIZE + width, summed / total[:, None], mask=real[:, None] & (width < SIZE))
    tl.store(log_total + row, top + tl.log(total), mask=real)
