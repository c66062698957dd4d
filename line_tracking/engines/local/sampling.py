"""Reduce logits to a few numbers a token, and draw the next tokens.

A sample is drawn by the Gumbel-max trick, with noise that is a hash of (seed, prompt, sample, position, token).
So it depends on neither the batch, the order of work nor the device, and rounding in the logits rarely changes it.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from line_tracking.engines.local.branch import Branch, Draw
from line_tracking.output_statistics import Statistic
from line_tracking.specs.settings import Decoding

# On a CPU, few enough to stay in its cache.
LOGITS_AT_ONCE = {"cpu": 2**19, "cuda": 2**26}
TOP_K_BLOCK = 64
# The CPU's kernel keeps a sorted list, which is slow when long.
MOST_TOP_K_IN_KERNEL = 256
# SplitMix64's constants, as signed integers.
GOLDEN, MIX_1, MIX_2 = -0x61C8864680B583EB, -0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15


class Summary(NamedTuple):
    """Of each row of logits."""

    moments: torch.Tensor  # log Z, the entropy, and KL(uniform || model)
    top_values: torch.Tensor
    top_tokens: torch.Tensor


def draw(
    logits: torch.Tensor, branches: list[Branch], decoding: Decoding, optional: Mapping[str, Statistic]
) -> list[Draw]:
    """A draw for each sample of each branch, in order. `logits` has a row for each branch."""
    wanted = [
        (row, branch.job.noise_keys.get(sample, 0), len(branch.draws))
        for row, branch in enumerate(branches)
        for sample in branch.samples
    ]
    rows, keys, positions = torch.from_numpy(np.array(wanted, dtype=np.int64).T).to(logits.device)
    streams = _mix(keys + positions * GOLDEN)
    heat = torch.where(keys == 0, 0.0, decoding.temperature)[:, None]
    top_k = decoding.top_k if any(key for _, key, _ in wanted) else 1
    if top_k is not None and top_k < logits.shape[1]:
        moments, values, candidates = summarise(logits, top_k)
        tokens = _gumbel_max(_nucleus(values, decoding)[rows], candidates[rows], streams, heat)
    else:
        moments = moments_of(logits)
        every_token = torch.arange(logits.shape[1], device=logits.device)
        parts = zip(*(tensor.split(_rows_at_once(logits)) for tensor in (rows, streams, heat)), strict=True)
        drawn = [_gumbel_max(_nucleus(logits[part], decoding), every_token, *noise) for part, *noise in parts]
        tokens = torch.cat(drawn)
    return describe(logits, moments, rows, tokens, optional)


def summarise(logits: torch.Tensor, top_k: int) -> Summary:
    if _suits_kernel(logits) and top_k <= MOST_TOP_K_IN_KERNEL:
        from line_tracking.engines.local.cpu import logits_kernel

        return Summary(*logits_kernel.summarise(logits, top_k))
    return Summary(moments_of(logits), *_top_k(logits, top_k))


def moments_of(logits: torch.Tensor) -> torch.Tensor:
    if _suits_kernel(logits):
        return summarise(logits, top_k=1).moments
    return torch.cat([_moments(part) for part in logits.split(_rows_at_once(logits))])


def _suits_kernel(logits: torch.Tensor) -> bool:
    return logits.is_cpu and logits.dtype in (torch.float32, torch.bfloat16)


def describe(
    logits: torch.Tensor,
    moments: torch.Tensor,
    rows: torch.Tensor,
    tokens: torch.Tensor,
    optional: Mapping[str, Statistic],
) -> list[Draw]:
    """The statistics of each token under its row of raw logits. This is a step's only wait for the device."""
    normalizer, entropy, certainty = moments[rows].T
    logprob = (logits[rows, tokens].float() - normalizer).clamp_(max=0)
    more = [_optional(statistic, logits, rows, tokens) for statistic in optional.values()]
    columns = torch.stack([tokens.float(), logprob, entropy, certainty, *more]).cpu()
    fields = [columns[0].long().tolist(), *columns[1:4].tolist()]
    if optional:
        fields.append(columns[4:].T.tolist())
    return list(map(Draw, *fields))


def _optional(statistic: Statistic, logits: torch.Tensor, rows: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    assert statistic.of_logits is not None
    size = _rows_at_once(logits)
    parts = zip(rows.split(size), tokens.split(size), strict=True)
    return torch.cat([statistic.of_logits(logits[part].float(), chosen) for part, chosen in parts]).float()


def _moments(logits: torch.Tensor) -> torch.Tensor:
    top = logits.amax(dim=1, keepdim=True).float()
    shifted = logits - top
    weights = shifted.exp()
    total = weights.sum(dim=1)
    log_total = total.log()
    entropy = log_total - weights.mul_(shifted).nansum(dim=1) / total  # a banned token gives 0 * -inf
    certainty = log_total - shifted.mean(dim=1) - math.log(logits.shape[1])
    return torch.stack([top[:, 0] + log_total, entropy, certainty], dim=1)


def _top_k(logits: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """As `logits.topk(k)`, but sooner: the k best tokens lie in the k blocks with the best maxima."""
    rows, size = logits.shape
    if size % TOP_K_BLOCK or size <= k * TOP_K_BLOCK:
        return logits.topk(k)
    blocks = logits.view(rows, -1, TOP_K_BLOCK).amax(dim=2).topk(k).indices
    tokens = (blocks[:, :, None] * TOP_K_BLOCK + torch.arange(TOP_K_BLOCK, device=logits.device)).flatten(1)
    values, best = logits.gather(1, tokens).topk(k)
    return values, tokens.gather(1, best)


def _nucleus(values: torch.Tensor, decoding: Decoding) -> torch.Tensor:
    """Ban all but the fewest tokens that hold `top_p` of each row's probability, after temperature. Ties stay."""
    if decoding.top_p == 1:
        return values
    ranked = values.sort(dim=1, descending=True).values
    held = (ranked.double() / decoding.temperature).softmax(dim=1).cumsum(dim=1)
    last_kept = (held[:, :-1] < decoding.top_p).sum(dim=1, keepdim=True)
    return values.masked_fill(values < ranked.gather(1, last_kept), -math.inf)


def _gumbel_max(values: torch.Tensor, tokens: torch.Tensor, streams: torch.Tensor, heat: torch.Tensor) -> torch.Tensor:
    bits = _shift_right(_mix(streams[:, None] + tokens * GOLDEN), 12)
    noise = bits.double().add_(0.5).mul_(2.0**-52).log_().neg_().log_().neg_()
    best = noise.mul_(heat).add_(values).argmax(dim=1, keepdim=True)
    return tokens.expand_as(values).gather(1, best)[:, 0]


def _mix(bits: torch.Tensor) -> torch.Tensor:
    bits = (bits ^ _shift_right(bits, 30)) * MIX_1
    bits = (bits ^ _shift_right(bits, 27)) * MIX_2
    return bits ^ _shift_right(bits, 31)


def _shift_right(bits: torch.Tensor, by: int) -> torch.Tensor:
    return (bits >> by) & ((1 << (64 - by)) - 1)


def _rows_at_once(logits: torch.Tensor) -> int:
    return max(1, LOGITS_AT_ONCE[logits.device.type] // logits.shape[1])
