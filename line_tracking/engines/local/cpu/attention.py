"""Attention on a CPU: which neighbouring tokens read which slots together."""

import math
import mmap
from array import array
from collections.abc import Iterator

import numpy as np
import torch

from line_tracking.engines.local.batch import Batch, Part
from line_tracking.engines.local.cpu.attention_kernel import Reads, Settings, attend
from line_tracking.engines.local.cpu.compiling import as_array, use_torchs_threads
from line_tracking.engines.local.cpu.vector_type import CAN_MULTIPLY_PAIRS, LANES

# Fewer slots than this aren't worth reading together.
LEAST_SHARED_SLOTS = 16
NO_WINDOW = 2**30


class CpuAttention:
    def __init__(self, batch: Batch, cache: torch.Tensor) -> None:
        self.dtype, self.threads = cache.dtype, use_torchs_threads()
        self.cache = by_head(cache)
        slots, chunks = array("i"), []
        for rows, position, span_slots in _shared_spans(batch.parts):
            for offset in range(0, len(span_slots), LANES):
                count = min(LANES, len(span_slots) - offset)
                chunks.append((rows.start, rows.stop, len(slots) + offset, position + offset, count))
            slots += span_slots
        self.reads = Reads(batch.positions, np.array(slots), np.array(chunks))

    @staticmethod
    def empty_cache(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        """One head's keys and values for a prompt lie side by side.

        PyTorch would ask for huge pages, which a small job would take for every head, and which virtual machines
        are slow to supply.
        """
        layers, pair, slots, key_heads, size = shape
        memory = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, access=mmap.ACCESS_COPY)
        return torch.frombuffer(memory, dtype=dtype).view(layers, key_heads, slots, pair, size).transpose(1, 3)

    def read(
        self, layer: int, queries: torch.Tensor, scale: float, window: int | None, softcap: float | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        output = torch.empty(queries.shape, dtype=self.dtype)
        log_totals = torch.empty(queries.shape[:2], dtype=torch.float32)
        operands = as_array(queries.to(self.dtype if CAN_MULTIPLY_PAIRS else torch.float32))
        settings = Settings(float(scale), float(softcap or 0), window or NO_WINDOW)
        attend(self.threads, operands, self.cache[layer], self.reads, settings, as_array(output), log_totals.numpy())
        return output, log_totals


def by_head(cache: torch.Tensor) -> np.ndarray:
    """The cache, or one layer's, as it lies in memory: (key heads, slots, keys or values, size)."""
    return as_array(cache.transpose(-4, -2))


def _shared_spans(parts: list[Part]) -> Iterator[tuple[range, int, array]]:
    """Rows, and the slots that they all read from a position on. Together they cover each part's slots once.

    A prefix of all prompts becomes one span, each prompt one for all its samples, and the rest of each sample another.
    """
    covered = [0] * len(parts)
    for first, part in enumerate(parts):
        while (start := covered[first]) < len(part.slots):
            last, stop = first, len(part.slots)
            while last + 1 < len(parts) and parts[last + 1].common >= start + LEAST_SHARED_SLOTS:
                last += 1
                stop = min(stop, parts[last].common)
            yield range(part.rows.start, parts[last].rows.stop), start, part.slots[start:stop]
            covered[first : last + 1] = [stop] * (last + 1 - first)
