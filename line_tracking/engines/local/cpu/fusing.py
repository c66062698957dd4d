"""On a CPU, swap the modules that take many passes over memory for ones that take one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from line_tracking.engines.local.attention import Context
from line_tracking.engines.local.cpu.attention import by_head
from line_tracking.engines.local.cpu.compiling import DTYPES, as_array
from line_tracking.engines.local.cpu.layer_kernels import rms_norm, rotate_and_store
from line_tracking.inference.packing import PackedLinear, can_pack

# In transformers, these families' norms and gated layers are copies of Llama's.
LIKE_LLAMA = ("Llama", "Mistral", "Ministral", "Mixtral", "Qwen2", "Qwen3", "Qwen3Moe", "SmolLM3", "Granite")
NORMS = {f"{family}RMSNorm" for family in LIKE_LLAMA}
GATED_LAYERS = {f"{family}MLP" for family in LIKE_LLAMA}
# These do nothing to a query or key but rotate it. Each name gives the way to find its sliding window.
PLAIN_ATTENTION: dict[str, Callable[[Any], int | None]] = {
    "LlamaAttention": lambda attention: None,
    "MistralAttention": lambda attention: attention.config.sliding_window,
    "Qwen2Attention": lambda attention: attention.sliding_window,
}
FUSABLE = {*NORMS, *GATED_LAYERS, *PLAIN_ATTENTION}


class FusedNorm(nn.Module):
    def __init__(self, norm: Any) -> None:
        super().__init__()
        self.scales, self.epsilon = norm.weight.float().numpy(), float(norm.variance_epsilon)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        rows = states.reshape(-1, len(self.scales)).contiguous()
        output = torch.empty_like(rows)
        rms_norm(as_array(rows), self.scales, self.epsilon, as_array(output))
        return output.view(states.shape)


class FusedGatedLayer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.gate, self.up, self.down = map(_packed, (layer.gate_proj, layer.up_proj, layer.down_proj))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return self.down(self.up.then_times(states, self.gate.then_silu(states)))


class FusedAttention(nn.Module):
    def __init__(self, attention: Any, window: int | None) -> None:
        super().__init__()
        self.project_in = _packed(attention.q_proj, attention.k_proj, attention.v_proj)
        self.project_out = _packed(attention.o_proj)
        self.heads, self.size = attention.config.num_attention_heads, attention.head_dim
        self.layer, self.scale, self.window = attention.layer_idx, attention.scaling, window

    def forward(
        self, hidden_states: torch.Tensor, position_embeddings: tuple[torch.Tensor, ...], context: Context, **_: Any
    ) -> tuple[torch.Tensor, None]:
        tokens = hidden_states.shape[1]
        projected = self.project_in(hidden_states).view(tokens, -1, self.size)
        cos, sin = (part[0].contiguous() for part in position_embeddings)
        queries = torch.empty(tokens, self.heads, self.size, dtype=projected.dtype)
        inputs = (as_array(projected), as_array(cos), as_array(sin))
        outputs = (as_array(queries), by_head(context.cache[self.layer]))
        rotate_and_store(*map(_in_halves, inputs), context.written.numpy(), *map(_in_halves, outputs))
        output = context.read(self.layer, queries, self.scale, self.window, None)
        return self.project_out(output.view(1, tokens, -1)), None


def _in_halves(heads: np.ndarray) -> np.ndarray:
    return heads.reshape(*heads.shape[:-1], 2, -1)


def fuse(model: Any) -> None:
    """For a model on the fast path, before its other linear layers are packed."""
    if model.dtype not in DTYPES:
        return
    has_silu = getattr(model.config.get_text_config(decoder=True), "hidden_act", None) == "silu"
    for name in [name for name, module in model.named_modules() if type(module).__name__ in FUSABLE]:
        module = model.get_submodule(name)
        kind = type(module).__name__
        if kind in NORMS:
            model.set_submodule(name, FusedNorm(module))
        elif kind in GATED_LAYERS and has_silu and _are_plain(module.gate_proj, module.up_proj, module.down_proj):
            model.set_submodule(name, FusedGatedLayer(module))
        elif kind in PLAIN_ATTENTION and _are_plain(module.q_proj, module.k_proj, module.v_proj, module.o_proj):
            model.set_submodule(name, FusedAttention(module, PLAIN_ATTENTION[kind](module)))


def _are_plain(*layers: Any) -> bool:
    """A quantised layer is not."""
    return all(type(layer) is nn.Linear and can_pack(layer.weight) for layer in layers)


def _packed(*layers: Any) -> PackedLinear:
    """One layer that gives these layers' outputs side by side."""
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
    return PackedLinear(torch.cat([layer.weight for layer in layers]), bias)
