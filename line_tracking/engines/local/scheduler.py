"""Continuous batching: which tokens each step computes. A finished branch's place goes to the next prompt at once."""

from array import array
from collections import deque
from itertools import pairwise, takewhile

from line_tracking.engines.local.branch import Branch
from line_tracking.engines.local.slots import Slots

LEAST_PROMPT_TOKENS_A_STEP = 64
# Slots kept free for each running sample when another prompt is let in.
HEADROOM = 16
# Beyond the start that all prompts share, this many common tokens make prompts run next to each other.
SHORTEST_PASSAGE = 32


class Scheduler:
    """A prompt computes only what it doesn't share with the one that was let in before it."""

    def __init__(self, branches: list[Branch], capacity: int, batch_size: int) -> None:
        self.waiting = deque(_in_running_order(branches))
        self.running: list[Branch] = []
        self.running_samples = 0
        self.slots = Slots(capacity)
        self.batch_size = batch_size
        self.planned: list[tuple[Branch, int]] = []
        # What the next prompt may share: the youngest branch's slots, which are held even if it has finished.
        self.held_tokens: list[int] = []
        self.held_slots = array("i")

    def plan(self) -> list[tuple[Branch, int]]:
        """The branches to run, each with the position to compute up to. Their slots are reserved.

        The oldest go first, and a prompt is let in only when all running branches are planned to their ends. So what
        it shares with an older branch is computed no later than the prompt itself.
        """
        self.planned = []
        budget = max(self.batch_size, LEAST_PROMPT_TOKENS_A_STEP)
        while budget > 0 and len(self.planned) < self.batch_size:
            if len(self.planned) == len(self.running) and not self._admit_next():
                break
            branch = self.running[len(self.planned)]
            missing = len(branch) - len(branch.slots)
            if missing > len(self.slots.free):
                self._hold(self.running[-1])  # which may let go of a prompt that has finished
            if missing > len(self.slots.free):
                self._preempt_youngest()
                continue
            branch.slots += self.slots.take(missing)
            stop = min(len(branch), branch.computed + budget)
            self.planned.append((branch, stop))
            budget -= stop - branch.computed
        return self.planned

    def advance(self, successors: dict[Branch, list[Branch]]) -> None:
        for branch, stop in self.planned:
            branch.computed = stop
        for branch, parts in successors.items():
            for part in parts:
                if part is not branch:
                    part.computed = branch.computed
                    self.slots.share(part.slots)
            if branch.finish_reason:
                self.slots.release(branch.slots)
        self.running = [part for branch in self.running for part in successors.get(branch, (branch,))]
        self.running_samples = sum(len(branch.samples) for branch in self.running)

    def _admit_next(self) -> bool:
        """False if nothing waits, or there is no room for it."""
        if not self.waiting:
            return False
        branch = self.waiting[0]
        shared = common_length([branch.tokens(), self.held_tokens]) if self.held_tokens else 0
        samples = self.running_samples + len(branch.samples)
        free = len(self.slots.free) - (len(branch) - shared)
        if self.running and (samples > self.batch_size or free < samples * HEADROOM):
            return False
        branch.slots, branch.computed = self.held_slots[:shared], shared
        self.slots.share(branch.slots)
        self._release_held()  # first, since the branch may need every slot
        branch.slots += self.slots.take(len(branch) - shared)
        self._hold(branch)
        self.running.append(self.waiting.popleft())
        self.running_samples = samples
        return True

    def _preempt_youngest(self) -> None:
        """It keeps its tokens, and their keys and values are computed again when there is room."""
        branch = self.running.pop()
        self.running_samples -= len(branch.samples)
        self.slots.release(branch.slots)
        self.waiting.appendleft(branch)
        self._release_held()  # those slots may now never be computed
        if self.running:
            self._hold(self.running[-1])

    def _hold(self, branch: Branch) -> None:
        self._release_held()
        self.held_tokens, self.held_slots = branch.tokens()[: len(branch.slots)], branch.slots[:]
        self.slots.share(self.held_slots)

    def _release_held(self) -> None:
        self.slots.release(self.held_slots)
        self.held_tokens, self.held_slots = [], array("i")


def _in_running_order(branches: list[Branch]) -> list[Branch]:
    """Prompts that share a passage stay together. Long ones go first, so that long outputs don't come last."""
    ordered = sorted(branches, key=lambda branch: branch.job.prompt)
    common_to_all = common_length([branch.job.prompt for branch in ordered])
    groups = [[ordered[0]]]
    for earlier, branch in pairwise(ordered):
        if common_length([earlier.job.prompt, branch.job.prompt]) < common_to_all + SHORTEST_PASSAGE:
            groups.append([])
        groups[-1].append(branch)
    groups.sort(key=lambda group: max(map(len, group)), reverse=True)
    return [branch for group in groups for branch in group]


def common_length(prompts: list[list[int]]) -> int:
    """A prompt's last token is never shared, since its logits are needed."""
    agreeing = takewhile(lambda pair: pair[0] == pair[1], zip(min(prompts), max(prompts), strict=False))
    return min(sum(1 for _ in agreeing), min(map(len, prompts)) - 1)
