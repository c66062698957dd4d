"""One step's tokens, from all its branches, laid end to end with no padding."""

from array import array
from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from line_tracking.engines.local.branch import Branch


class Part(NamedTuple):
    """One branch's share of a batch."""

    rows: range
    slots: array  # of all its tokens so far, these rows' too
    common: int  # how many of those slots the part before it has as well


@dataclass(frozen=True)
class Batch:
    tokens: np.ndarray
    positions: np.ndarray
    written: np.ndarray  # the slot for each token's keys and values
    parts: list[Part]
    ready: list[Branch]  # the branches whose last token is here
    last_rows: np.ndarray

    @classmethod
    def of(cls, planned: list[tuple[Branch, int]]) -> "Batch":
        tokens: list[int] = []
        positions: list[int] = []
        written: list[int] = []
        parts: list[Part] = []
        ready, last_rows = [], []
        for branch, stop in planned:
            rows, slots = range(len(tokens), len(tokens) + stop - branch.computed), branch.slots[:stop]
            tokens += branch.tokens(branch.computed)[: len(rows)]
            positions += range(branch.computed, stop)
            written += slots[branch.computed :]
            parts.append(Part(rows, slots, _common_slots(parts[-1].slots, slots) if parts else 0))
            if stop == len(branch):
                ready.append(branch)
                last_rows.append(rows[-1])
        return cls(np.array(tokens), np.array(positions), np.array(written), parts, ready, np.array(last_rows, int))


def _common_slots(first: array, second: array) -> int:
    """Two branches that share a slot share all the earlier ones, so a binary search finds where they part."""
    positions = range(min(len(first), len(second)))
    return bisect_left(positions, True, key=lambda position: first[position] != second[position])
