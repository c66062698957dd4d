"""A model in memory, with what generation needs to know about it."""

from dataclasses import dataclass
from typing import Any

from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

from line_tracking.engines.local import attention, cross_attention
from line_tracking.engines.local.architectures import ARCHITECTURES, MULTIMODAL, why_not_fast
from line_tracking.engines.local.vocabulary import Vocabulary
from line_tracking.errors import LineError
from line_tracking.inference.checkpoints import Checkpoint
from line_tracking.inference.loading import choose_device, load_model, needs_several_gpus, pretrained
from line_tracking.inference.packing import pack_linear_layers, return_freed_memory
from line_tracking.progress import say
from line_tracking.specs.settings import Model

PACKABLE = ARCHITECTURES | MULTIMODAL | {"t5", "mt5", "bart", "marian"}


@dataclass(frozen=True)
class LoadedModel:
    model: Any
    vocabulary: Vocabulary
    why_not_fast: str | None
    window: int | None
    decoder_start: int | None  # None for a causal model
    can_share_prompts: bool  # see cross_attention.py

    @property
    def continuous(self) -> bool:
        """On the fast path, the model attends through the slot cache, and runs only as a `SlotModel`."""
        return self.why_not_fast is None

    def room_after(self, prompt: list[int], wanted: int) -> int:
        """How many of the wanted tokens fit in the model's window after this prompt."""
        if self.window is None:
            return wanted
        if self.decoder_start is None:
            return min(wanted, self.window - len(prompt))
        return min(wanted, self.window) if len(prompt) <= self.window else 0


def load(checkpoint: Checkpoint, settings: Model, device_name: str) -> LoadedModel:
    trusted, device = settings.trust_remote_code, choose_device(device_name)
    config = pretrained(AutoConfig, checkpoint, trusted)
    tokenizer = pretrained(AutoTokenizer, checkpoint, trusted)
    if settings.chat and not tokenizer.chat_template:
        raise LineError(f"{settings.name} has no chat template. Set model.chat = false, or name its chat version.")
    text_config = config.get_text_config(decoder=True)
    has_own_code = bool(trusted and getattr(config, "auto_map", None))
    kind = _auto_class(config)
    spread = device_name == "auto" and needs_several_gpus(kind, checkpoint, config, settings.dtype, trusted)
    why_slow = why_not_fast(config, has_own_code, device, spread)
    if why_slow:
        say(f"{settings.name} runs on the slower of the engine's two paths, since {why_slow}.")
    # PyTorch's fused attention, the default, would silently drop a soft cap.
    stock = "eager" if getattr(text_config, "attn_logit_softcapping", None) else None
    model = load_model(
        kind,
        checkpoint,
        settings.dtype,
        device,
        trust_remote_code=trusted,
        spread=spread,
        attn_implementation=stock if why_slow else attention.NAME,
    )
    if device.type == "cpu" and not why_slow:
        from line_tracking.engines.local.cpu.fusing import fuse

        fuse(model)
    if not has_own_code and config.model_type in PACKABLE:
        pack_linear_layers(model)
        return_freed_memory()
    sources = (model.generation_config, text_config, tokenizer)
    end_tokens = frozenset(_token_ids(sources, "eos_token_id"))
    return LoadedModel(
        model,
        Vocabulary(tokenizer, settings.chat, end_tokens, settings.chat_template_kwargs),
        why_slow,
        getattr(text_config, "max_position_embeddings", None) or getattr(text_config, "n_positions", None),
        _token_ids(sources, "decoder_start_token_id")[0] if config.is_encoder_decoder else None,
        not has_own_code and config.model_type in cross_attention.ARCHITECTURES,
    )


def _auto_class(config: Any) -> Any:
    if config.is_encoder_decoder:
        return AutoModelForSeq2SeqLM
    return AutoModelForImageTextToText if config.model_type in MULTIMODAL else AutoModelForCausalLM


def _token_ids(sources: tuple[Any, ...], name: str) -> list[int]:
    tokens: list[int] = []
    for source in sources:
        value = getattr(source, name, None)
        if isinstance(value, int):
            tokens.append(value)
        elif value is not None:
            tokens += value
    return tokens
