"""The decoder for every other architecture, on the model's own attention and cache.

All rows of a batch have as many tokens, so nothing is padded and no assumption is made about how the model counts
positions. A causal model starts with the shortest prompts, and each longer one joins when the batch reaches its length.
"""

from collections import defaultdict, deque
from inspect import signature
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from line_tracking.engines.local.architectures import rescales_after
from line_tracking.engines.local.branch import Branch
from line_tracking.engines.local.budget import Budget
from line_tracking.engines.local.cross_attention import SharedPrompts
from line_tracking.engines.local.joining import can_join, join

HEADROOM = 16  # tokens that a new group has room to write before any row has to wait


class LockstepDecoder:
    def __init__(
        self,
        model: Any,
        branches: list[Branch],
        budget: Budget,
        decoder_start: int | None,
        shared: SharedPrompts | None,
    ) -> None:
        self.model, self.decoder_start, self.shared = model, decoder_start, shared
        self.waiting: dict[int, deque[Branch]] = defaultdict(deque)  # by the number of tokens that the decoder reads
        # Long prompts tend to have long outputs, and those should not be the last ones left running.
        self._wait(sorted(branches, key=len, reverse=True))
        self.running: list[Branch] = []
        self.batch_size = budget.batch_size
        config = model.config.get_text_config(decoder=True)
        width = model.get_input_embeddings().weight.shape[1]
        self.most_tokens = budget.cache_bytes // (2 * config.num_hidden_layers * width * model.dtype.itemsize)
        self.only_last = {"logits_to_keep": 1} if "logits_to_keep" in signature(model.forward).parameters else {}
        self.longest_cached = rescales_after(config)  # beyond it, the whole past is computed afresh at each step
        self.cache: dict[str, Any] = {}
        self.encoded: tuple[torch.Tensor, ...] = ()
        self.parents: list[int] | None = None

    def has_work(self) -> bool:
        return bool(self.waiting or self.running)

    def step(self) -> tuple[list[Branch], torch.Tensor]:
        if not self.running:
            self._start_group()
        elif self.parents is not None:
            rows = torch.tensor(self.parents, device=self.model.device)
            self.encoded = tuple(tensor[rows] for tensor in self.encoded)
            if self.shared:
                self.shared.follow(rows)
            for cache in self.cache.values():
                cache.reorder_cache(rows)
        use_cache = self.longest_cached is None or len(self.running[0]) <= self.longest_cached
        cache = self.cache if use_cache else {}
        if cache and all(map(can_join, cache.values())):
            self._refill()
        tokens = [branch.tokens(len(branch) - 1) if cache else self._decoder_tokens(branch) for branch in self.running]
        output = self.model(**self._inputs(tokens), **cache, **self.only_last, use_cache=use_cache)
        self.cache = _caches_in(output)
        if use_cache and not self.cache:  # it keeps its state in some way of its own, so rows can't be dropped from it
            self.longest_cached = 0
        return self.running, output.logits[:, -1].contiguous()

    def last_places(self) -> tuple[torch.Tensor, torch.Tensor]:
        rows = torch.arange(len(self.running), device=self.model.device)
        return rows, torch.full_like(rows, -1)

    def advance(self, successors: dict[Branch, list[Branch]]) -> None:
        parents = [row for row, branch in enumerate(self.running) for _ in successors[branch]]
        parts = [part for branch in self.running for part in successors[branch]]
        # Rows that outgrow the memory wait, and are computed again from their tokens.
        room = max(1, self.most_tokens // max(map(self._tokens_held, parts), default=1))
        self._wait(parts[room:])
        self.parents = None if parents[:room] == list(range(len(self.running))) else parents[:room]
        self.running = parts[:room]

    def shrink(self) -> bool:
        self.batch_size = min(self.batch_size, sum(len(branch.samples) for branch in self.running)) // 2
        self._wait(self.running)
        self.running = []
        return self.batch_size > 0

    def _wait(self, branches: list[Branch]) -> None:
        for branch in reversed(branches):
            self.waiting[len(self._decoder_tokens(branch))].appendleft(branch)

    def _admit(self, length: int) -> list[Branch]:
        """Start as many waiting branches of this length as there is room for, and at least one if none is running."""
        queue, admitted = self.waiting[length], []
        first = queue[0]
        tokens_a_row = self._tokens_held(first) + min(first.job.most_tokens, HEADROOM)
        room = max(1, min(self.batch_size, self.most_tokens // tokens_a_row))
        if not self.running and len(first.samples) > room:
            queue.insert(1, first.fork(first.samples[room:]))
            first.samples = first.samples[:room]
        room -= sum(len(branch.samples) for branch in self.running)
        while queue and len(queue[0].samples) <= room:
            room -= len(queue[0].samples)
            admitted.append(queue.popleft())
        if not queue:
            del self.waiting[length]
        self.running += admitted
        return admitted

    def _refill(self) -> None:
        length = len(self.running[0])
        if length in self.waiting and (admitted := self._admit(length)):
            past = self._inputs([branch.tokens()[:-1] for branch in admitted])
            for name, cache in _caches_in(self.model(**past, **self.only_last, use_cache=True)).items():
                join(self.cache[name], cache)

    def _start_group(self) -> None:
        self.cache, self.encoded = {}, ()
        self._admit(min(self.waiting))
        if self.decoder_start is not None:
            tokens, mask = padded([branch.job.prompt for branch in self.running], self.model.device)
            self.encoded = (self.model.get_encoder()(input_ids=tokens, attention_mask=mask)[0], mask)
            if self.shared:
                self.shared.start(*self.encoded)
                self.encoded = tuple(tensor[:, :1] for tensor in self.encoded)  # the model still asks for some

    def _tokens_held(self, branch: Branch) -> int:
        sharing = max(1, len(branch.job.noise_keys)) if self.shared else 1
        return len(branch.job.prompt) // sharing + len(branch.draws) + 1

    def _decoder_tokens(self, branch: Branch) -> list[int]:
        if self.decoder_start is None:
            return branch.tokens()
        return [self.decoder_start, *branch.tokens(len(branch.job.prompt))]

    def _inputs(self, tokens: list[list[int]]) -> dict[str, Any]:
        ids = torch.tensor(tokens, device=self.model.device)
        if self.decoder_start is None:
            return {"input_ids": ids}
        states, mask = self.encoded
        return {"decoder_input_ids": ids, "encoder_outputs": BaseModelOutput(states), "attention_mask": mask}


def _caches_in(output: Any) -> dict[str, Any]:
    return {name: part for name, part in output.items() if type(part) in (DynamicCache, EncoderDecoderCache)}


def padded(rows: list[list[int]], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Tokens padded on the right, and their mask. What the padding holds never matters."""
    tokens = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=-1).to(device)
    return tokens.clamp(min=0), (tokens >= 0).long()
