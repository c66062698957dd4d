"""Forward passes over texts whose tokens are given."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np
import torch

from line_tracking.engines.local.architectures import rescales_after
from line_tracking.engines.local.attention import OwnWeights
from line_tracking.engines.local.batch import Batch
from line_tracking.engines.local.branch import Branch, Job
from line_tracking.engines.local.lockstep import padded
from line_tracking.engines.local.scheduler import common_length
from line_tracking.engines.local.slot_model import SlotModel
from line_tracking.engines.local.slots import Slots
from line_tracking.inference.batching import batches_by_length
from line_tracking.records import Generation

BATCH_TOKENS = {"cpu": 512, "cuda": 8192}


@dataclass(frozen=True)
class Forced:
    """A generation with the tokens that the model is made to read."""

    generation: Generation
    prompt: list[int]
    output: list[int]

    @property
    def read(self) -> list[int]:
        return self.prompt + self.output[:-1]


@dataclass(frozen=True)
class Reading:
    """Where an output is in a pass: the logits that predict its tokens, and their row and positions in the batch."""

    forced: Forced
    logit_rows: list[int]
    row: int
    positions: list[int]


Pass = tuple[torch.Tensor, list[Reading]]  # logits of (rows, vocabulary)


def flat_passes(model: Any, texts: list[Forced], own_weights: OwnWeights | None) -> Iterator[Pass]:
    """On the fast path. In sorted order, each text computes only what it doesn't share with the one before."""
    most_tokens = BATCH_TOKENS[model.device.type]
    capacity = 2 * max(len(forced.read) for forced in texts) + most_tokens
    slot_model, slots = SlotModel(model, capacity, capacity, own_weights), Slots(capacity)
    plan = FlatPlan(slots)
    for number, forced in enumerate(sorted(texts, key=lambda forced: forced.read), start=1):
        plan.add(forced)
        if plan.size >= most_tokens or number == len(texts):
            rows, readings = plan.readings()
            yield slot_model.logits(Batch.of(plan.planned), rows), readings
            plan = plan.following()


@dataclass
class FlatPlan:
    """The tokens of one pass. `rows` holds the row of each of the latest text's tokens that this pass computes."""

    slots: Slots
    latest: Branch | None = None
    rows: dict[int, int] = field(default_factory=dict)
    size: int = 0
    planned: list[tuple[Branch, int]] = field(default_factory=list)
    places: list[tuple[Forced, list[int]]] = field(default_factory=list)
    held: list[array] = field(default_factory=list)

    def add(self, forced: Forced) -> None:
        tokens, first_needed = forced.read, len(forced.prompt) - 1
        branch = Branch(Job(forced.generation.example, tokens, False, 0, (), {}), [])
        if self.latest is not None:
            shared = common_length([tokens, self.latest.job.prompt])
            # An earlier pass has left its keys and values, but not its logits.
            branch.computed = shared if first_needed in self.rows else min(shared, first_needed)
            branch.slots = self.latest.slots[: branch.computed]
            self.slots.share(branch.slots)
        new = range(branch.computed, len(tokens))
        branch.slots += self.slots.take(len(new))
        self.rows |= {position: self.size + offset for offset, position in enumerate(new)}
        self.size += len(new)
        self.latest = branch
        self.held.append(branch.slots)
        self.planned.append((branch, len(tokens)))
        self.places.append((forced, [self.rows[position] for position in range(first_needed, len(tokens))]))

    def readings(self) -> tuple[np.ndarray, list[Reading]]:
        """The rows whose logits are needed, and each text's part of those."""
        needed = np.unique(np.concatenate([rows for _, rows in self.places]))
        return needed, [Reading(forced, needed.searchsorted(rows).tolist(), 0, rows) for forced, rows in self.places]

    def following(self) -> "FlatPlan":
        """The next pass's plan. Only the latest text keeps its slots."""
        *done, kept = self.held
        for slots in done:
            self.slots.release(slots)
        return FlatPlan(self.slots, self.latest, held=[kept])


def padded_passes(model: Any, texts: list[Forced], decoder_start: int | None) -> Iterator[Pass]:
    """Off the fast path, in batches of like length."""
    # Under LongRoPE, a longer neighbour would change a text's numbers.
    most_tokens = 1 if rescales_after(model.config) else BATCH_TOKENS[model.device.type]
    for chosen in batches_by_length([len(forced.read) for forced in texts], most_tokens):
        batch = [texts[index] for index in chosen]
        if decoder_start is None:
            logits, starts = _causal_logits(model, batch)
        else:
            logits, starts = _decoder_logits(model, batch, decoder_start)
        readings, width = [], logits.shape[1]
        for row, (forced, start) in enumerate(zip(batch, starts, strict=True)):
            positions = list(range(start, start + len(forced.output)))
            readings.append(Reading(forced, [(row + 1) * width + position for position in positions], row, positions))
        yield logits.flatten(0, 1), readings


def _causal_logits(model: Any, batch: list[Forced]) -> tuple[torch.Tensor, list[int]]:
    """The logits, and for each row the position that predicts its first output token, counted back from the end."""
    tokens, _ = padded([forced.read for forced in batch], model.device)  # no token sees the padding to its right
    starts = [len(forced.prompt) - 1 - tokens.shape[1] for forced in batch]
    only_needed = {"logits_to_keep": -min(starts)} if "logits_to_keep" in signature(model.forward).parameters else {}
    return model(input_ids=tokens, use_cache=False, **only_needed).logits, starts


def _decoder_logits(model: Any, batch: list[Forced], decoder_start: int) -> tuple[torch.Tensor, list[int]]:
    tokens, mask = padded([forced.prompt for forced in batch], model.device)
    decoded, _ = padded([[decoder_start, *forced.output[:-1]] for forced in batch], model.device)
    logits = model(input_ids=tokens, attention_mask=mask, decoder_input_ids=decoded, use_cache=False).logits
    return logits, [-decoded.shape[1]] * len(batch)
