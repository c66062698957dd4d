"""Requests in, generations out."""

import gc
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from line_tracking.inference.checkpoints import locate
from line_tracking.output_statistics import Statistic, from_logits
from line_tracking.records import GREEDY, Author, Finished, Generation, Request, digest
from line_tracking.specs.settings import Decoding, Model, Runtime
from line_tracking.text import opens_reasoning

if TYPE_CHECKING:
    from line_tracking.engines.local.branch import Branch
    from line_tracking.engines.local.loaded import LoadedModel

# This many prompts are tokenised and sorted at a time, which bounds memory.
REQUESTS_AT_ONCE = 8192
REREAD_A_COMMIT = 128


class LocalEngine:
    """torch is imported only when there is something to generate, so a finished experiment reruns quickly."""

    def __init__(self, model: Model, runtime: Runtime) -> None:
        self.settings, self.runtime = model, runtime
        self.checkpoint = locate(model.name, model.revision)

    @property
    def identity(self) -> dict[str, Any]:
        return {"revision": self.checkpoint.revision, "dtype": self.settings.dtype}

    @property
    def facts(self) -> dict[str, Any]:
        return {"engine": "local", "logprobs": True}

    @cached_property
    def loaded(self) -> "LoadedModel":
        from line_tracking.engines.local.loaded import load

        return load(self.checkpoint, self.settings, self.runtime.device)

    def generate(
        self,
        requests: Sequence[Request],
        decoding: Decoding,
        seed: int,
        system: str | None = None,
        author: Author | None = None,
        optional: Mapping[str, Statistic] | None = None,
    ) -> Iterator[Finished]:
        for start in range(0, len(requests), REQUESTS_AT_ONCE):
            branches, skipped = [], {}
            for request in requests[start : start + REQUESTS_AT_ONCE]:
                branch = self._branch(request, decoding, seed, system)
                if reason := self._unusable(branch):
                    skipped[request.example] = reason
                else:
                    branches.append(branch)
            if skipped:
                yield Finished(skipped=skipped)
            if branches:
                yield from self._run(branches, decoding, optional or {})

    def reread(
        self, outputs: Sequence[tuple[str, Generation]], system: str | None, optional: Mapping[str, Statistic]
    ) -> Iterator[Finished]:
        """The statistics of outputs that this model wrote earlier, each given with its prompt."""
        from line_tracking.engines.local.rescoring import rescore

        rescored = rescore(self.loaded, outputs, system, (), optional)
        while generations := list(islice(rescored, REREAD_A_COMMIT)):
            yield Finished(generations)

    def unload(self) -> None:
        if vars(self).pop("loaded", None):
            gc.collect()

    def _run(
        self, branches: list["Branch"], decoding: Decoding, optional: Mapping[str, Statistic]
    ) -> Iterator[Finished]:
        from line_tracking.engines.local.budget import Budget
        from line_tracking.engines.local.continuous import ContinuousDecoder
        from line_tracking.engines.local.cross_attention import SharedPrompts
        from line_tracking.engines.local.generation import Decoder, generate
        from line_tracking.engines.local.lockstep import LockstepDecoder
        from line_tracking.engines.local.states import StateRecorder, tapped

        loaded, budget = self.loaded, Budget.of(self.loaded.model, self.runtime)
        sharing = SharedPrompts(loaded.model) if loaded.can_share_prompts else nullcontext()
        with tapped(loaded, optional) as tap, sharing as shared_prompts:
            decoder: Decoder
            if loaded.continuous:
                decoder = ContinuousDecoder(loaded.model, branches, budget, tap.own_weights if tap else None)
            else:
                decoder = LockstepDecoder(loaded.model, branches, budget, loaded.decoder_start, shared_prompts)
            recorder = StateRecorder(tap, [branch.job.example for branch in branches], optional) if tap else None
            branches.clear()  # so that each is freed as it finishes
            for generations in generate(decoder, loaded.vocabulary, decoding, from_logits(optional), recorder):
                yield Finished(list(map(checked, generations)))

    def _branch(self, request: Request, decoding: Decoding, seed: int, system: str | None) -> "Branch":
        from line_tracking.engines.local.branch import Branch, Job

        rendered = self.loaded.vocabulary.render(request.prompt, system)
        prompt = self.loaded.vocabulary.encode(rendered)
        stem = digest([seed, request.prompt])
        keys = {sample: int(digest([stem, sample])[:15], 16) + 1 for sample in request.samples if sample != GREEDY}
        room = self.loaded.room_after(prompt, decoding.max_new_tokens)
        job = Job(request.example, prompt, opens_reasoning(rendered), room, decoding.stop, keys)
        return Branch(job, list(request.samples))

    def _unusable(self, branch: "Branch") -> str | None:
        if not branch.job.prompt:
            return "the prompt is empty"
        if branch.job.most_tokens < 1:
            return f"the prompt's {len(branch):,} tokens don't fit the model's window of {self.loaded.window:,}"
        return None


def checked(generation: Generation) -> Generation:
    """An overflow, as float16 can give, must not pass for a score."""
    if math.isfinite(sum(generation.logprobs or ())):
        return generation
    reason = "the model's logits were not finite; try another model.dtype"
    return replace(generation, logprobs=None, statistics={}, reason=reason)
