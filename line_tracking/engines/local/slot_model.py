"""A stock transformers model that runs flat batches, and keeps its keys and values in a cache of slots."""

from typing import Any

import numpy as np
import torch

from line_tracking.engines.local.attention import Context, OwnWeights, attention_on
from line_tracking.engines.local.batch import Batch
from line_tracking.errors import LineError


class SlotModel:
    def __init__(self, model: Any, wanted_slots: int, least_slots: int, own_weights: OwnWeights | None) -> None:
        self.model, self.own_weights = model, own_weights
        self.cache = _allocate_cache(model, wanted_slots, least_slots)

    @property
    def capacity(self) -> int:
        return self.cache.shape[2]

    def logits(self, batch: Batch, rows: np.ndarray) -> torch.Tensor:
        """Compute all of the batch's tokens, and give the logits of these ones."""
        device = self.cache.device
        arrays = (batch.tokens, rows, batch.positions, batch.written)
        tokens, kept, positions, written = (torch.from_numpy(array).to(device) for array in arrays)
        context = Context(self.cache, written, attention_on(device)(batch, self.cache), self.own_weights)
        output = self.model(
            input_ids=tokens[None], position_ids=positions[None], logits_to_keep=kept, use_cache=False, context=context
        )
        return output.logits[0]


def bytes_a_slot(model: Any) -> int:
    layers, key_heads, size = _cache_shape(model)
    return layers * 2 * key_heads * size * _cache_dtype(model).itemsize


def _cache_shape(model: Any) -> tuple[int, int, int]:
    config = model.config.get_text_config(decoder=True)
    key_heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return config.num_hidden_layers, key_heads, size


def _cache_dtype(model: Any) -> torch.dtype:
    """The CPU's kernel doesn't read float16."""
    return torch.float32 if model.device.type == "cpu" and model.dtype == torch.float16 else model.dtype


def _allocate_cache(model: Any, wanted: int, least: int) -> torch.Tensor:
    """Fewer slots than are wanted if memory is short, but always the least."""
    layers, key_heads, size = _cache_shape(model)
    empty_cache = attention_on(model.device).empty_cache
    while True:
        try:
            shape = (layers, 2, max(wanted, least), key_heads, size)
            return empty_cache(shape, _cache_dtype(model), model.device)
        except (RuntimeError, OSError) as error:
            if wanted <= least:
                raise LineError(
                    f"Out of memory: one output of {least:,} tokens needs {least * bytes_a_slot(model) / 1e9:.1f} GB. "
                    "Lower decoding.max_new_tokens, or use a device with more memory."
                ) from error
            wanted //= 2
