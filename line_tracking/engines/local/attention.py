"""Attention over the slot cache. It is registered with transformers, so the rest of the model stays stock."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from transformers import AttentionInterface

from line_tracking.engines.local.batch import Batch

NAME = "line_tracking_slots"


class Attention(Protocol):
    """A device's way to attend, for one batch. Each token reads its branch's slots, up to its own."""

    def __init__(self, batch: Batch, cache: torch.Tensor) -> None: ...

    @staticmethod
    def empty_cache(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        """(layers, 2, slots, key heads, size), in whatever order in memory the device reads fastest."""

    def read(
        self, layer: int, queries: torch.Tensor, scale: float, window: int | None, softcap: float | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """For queries of (tokens, heads, size): the output, and the log of each softmax's denominator."""


def attention_on(device: torch.device) -> type[Attention]:
    if device.type == "cuda":
        from line_tracking.engines.local.attention_cuda import CudaAttention

        return CudaAttention
    from line_tracking.engines.local.cpu.attention import CpuAttention

    return CpuAttention


@dataclass
class OwnWeights:
    """In some layers of the latest pass, the weight that each token's heads gave to that token itself."""

    layers: range
    of_layer: dict[int, torch.Tensor] = field(default_factory=dict)

    def at(self, tokens: torch.Tensor | list[int]) -> torch.Tensor:
        """(tokens, layers, heads)"""
        return torch.stack([self.of_layer[layer][tokens] for layer in self.layers], dim=1)


@dataclass
class Context:
    """What every layer needs for one step."""

    cache: torch.Tensor
    written: torch.Tensor  # each token's slot
    attention: Attention
    own_weights: OwnWeights | None

    def read(
        self, layer: int, queries: torch.Tensor, scale: float, window: int | None, softcap: float | None
    ) -> torch.Tensor:
        """Attend, once the step's keys and values are in the cache. The result has the cache's dtype."""
        output, log_totals = self.attention.read(layer, queries, scale, window, softcap)
        if self.own_weights and layer in self.own_weights.layers:
            scores = _own_scores(queries, self.cache[layer, 0, self.written], scale, softcap)
            self.own_weights.of_layer[layer] = (scores - log_totals).exp()
        return output


def attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _mask: None,
    *,
    context: Context,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    keys, values = context.cache[module.layer_idx]
    queries, new_keys, new_values = (states[0].transpose(0, 1) for states in (query, key, value))
    # Tokens that don't see a slot still multiply its value by zero, so an overflow there would reach other prompts.
    # It moves to the key, as a NaN, which spoils only the tokens that do see the slot.
    new_keys, new_values = new_keys.add(new_values, alpha=0), new_values.nan_to_num(0, 0, 0)
    keys.index_copy_(0, context.written, new_keys.to(keys.dtype))
    values.index_copy_(0, context.written, new_values.to(keys.dtype))
    output = context.read(module.layer_idx, queries.contiguous(), scaling, sliding_window, softcap)
    return output.to(query.dtype)[None], None


def _own_scores(queries: torch.Tensor, keys: torch.Tensor, scale: float, softcap: float | None) -> torch.Tensor:
    """(tokens, heads): each token's query against its own key."""
    grouped = queries.float().unflatten(1, (keys.shape[1], -1))
    scores = (grouped * keys[:, :, None]).sum(dim=3).flatten(1) * scale
    return scores if softcap is None else softcap * (scores / softcap).tanh()


AttentionInterface.register(NAME, attend)
