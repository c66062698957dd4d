"""The fast decoder: one flat batch a step, in which prompts and outputs of any length run side by side."""

from typing import Any

import torch

from line_tracking.engines.local.attention import OwnWeights
from line_tracking.engines.local.batch import Batch
from line_tracking.engines.local.branch import Branch
from line_tracking.engines.local.budget import Budget
from line_tracking.engines.local.scheduler import Scheduler
from line_tracking.engines.local.slot_model import SlotModel, bytes_a_slot


class ContinuousDecoder:
    def __init__(self, model: Any, branches: list[Branch], budget: Budget, own_weights: OwnWeights | None) -> None:
        longest_output = max(len(branch) + branch.job.most_tokens for branch in branches)
        all_outputs = sum(len(branch) + len(branch.samples) * branch.job.most_tokens for branch in branches)
        wanted = min(budget.cache_bytes // bytes_a_slot(model), all_outputs)
        self.model = SlotModel(model, wanted, longest_output, own_weights)
        self.scheduler = Scheduler(branches, self.model.capacity, budget.batch_size)
        self.last_rows = torch.empty(0)

    def has_work(self) -> bool:
        return bool(self.scheduler.waiting or self.scheduler.running)

    def step(self) -> tuple[list[Branch], torch.Tensor]:
        batch = Batch.of(self.scheduler.plan())
        self.last_rows = torch.from_numpy(batch.last_rows)
        return batch.ready, self.model.logits(batch, batch.last_rows)

    def last_places(self) -> tuple[torch.Tensor, torch.Tensor]:
        positions = self.last_rows.to(self.model.cache.device)
        return torch.zeros_like(positions), positions

    def advance(self, successors: dict[Branch, list[Branch]]) -> None:
        self.scheduler.advance(successors)

    def shrink(self) -> bool:
        self.scheduler.batch_size //= 2
        return self.scheduler.batch_size > 0
