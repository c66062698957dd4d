"""All that sampling needs from a row of logits, while the row is in the processor's cache."""

import math

import numba
import numpy as np
import torch

from line_tracking.engines.local.cpu import vectors
from line_tracking.engines.local.cpu.compiling import as_array, parallel_kernel, part_of_kernel, use_torchs_threads
from line_tracking.engines.local.cpu.vector_type import LANES
from line_tracking.engines.local.cpu.vectors import LEAST_POWER, exp, filled, load, only_lanes, sum_of


def summarise(logits: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The fields of `sampling.Summary`."""
    use_torchs_threads()
    moments = torch.empty(len(logits), 3, dtype=torch.float32)
    values = torch.full((len(logits), k), -math.inf, dtype=torch.float32)
    tokens = torch.zeros(len(logits), k, dtype=torch.int64)
    _summarise_rows(as_array(logits.contiguous()), moments.numpy(), values.numpy(), tokens.numpy())
    return moments, values, tokens


@parallel_kernel
def _summarise_rows(logits: np.ndarray, moments: np.ndarray, values: np.ndarray, tokens: np.ndarray) -> None:
    for row in numba.prange(len(logits)):
        _keep_best(logits, np.int64(row), values, tokens)
        _find_moments(logits, np.int64(row), values[row, 0], moments)


@part_of_kernel
def _keep_best(logits: np.ndarray, row: int, values: np.ndarray, tokens: np.ndarray) -> None:
    """An insertion sort. Most blocks of a row hold nothing that beats the last of the list."""
    size, last = logits.shape[1], values.shape[1] - 1
    for start in range(0, size, LANES):
        block = only_lanes(load(logits, (row, start)), 0, size - start, -math.inf)
        lane = vectors.first_above(block, values[row, last])
        while lane < LANES:
            value, rank = vectors.lane_of(block, lane), last
            while rank > 0 and values[row, rank - 1] < value:
                values[row, rank], tokens[row, rank] = values[row, rank - 1], tokens[row, rank - 1]
                rank -= 1
            values[row, rank], tokens[row, rank] = value, start + lane
            lane = vectors.first_above(only_lanes(block, lane + 1, LANES, -math.inf), values[row, last])


@part_of_kernel
def _find_moments(logits: np.ndarray, row: int, top: float, moments: np.ndarray) -> None:
    size = logits.shape[1]
    totals, weighted, unweighted = filled(0.0), filled(0.0), filled(0.0)
    for start in range(0, size, LANES):
        shifted = load(logits, (row, start)) - top
        weights = exp(shifted)
        if size - start < LANES:
            shifted, weights = only_lanes(shifted, 0, size - start, 0.0), only_lanes(weights, 0, size - start, 0.0)
        totals += weights
        weighted += weights * vectors.at_least(shifted, LEAST_POWER)  # a banned token is at minus infinity
        unweighted += shifted
    total = sum_of(totals)
    moments[row, 0] = top + math.log(total)
    moments[row, 1] = math.log(total) - sum_of(weighted) / total
    moments[row, 2] = math.log(total / size) - sum_of(unweighted) / size
