"""Per-token statistics of given texts, by one forward pass each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import torch

from line_tracking.engines.local.branch import statistics_of
from line_tracking.engines.local.engine import checked
from line_tracking.engines.local.forced_passes import Forced, Reading, flat_passes, padded_passes
from line_tracking.engines.local.loaded import LoadedModel
from line_tracking.engines.local.sampling import describe, moments_of
from line_tracking.engines.local.states import Tap, strongest_heads, tapped
from line_tracking.output_statistics import ATTENTION_WEIGHTS, HIDDEN_STATES, LAST_STATES, Statistic, from_logits
from line_tracking.records import GREEDY, Generation
from line_tracking.replies import BROKEN_OFF
from line_tracking.text import THINK_START, opens_reasoning


@torch.inference_mode()
def rescore(
    loaded: LoadedModel,
    outputs: Sequence[tuple[str, Generation]],
    system: str | None,
    stop: Sequence[str],
    optional: Mapping[str, Statistic],
) -> Iterator[Generation]:
    """`outputs` pairs each generation with its prompt. `stop` holds the stop strings that it was made with."""
    scorable = []
    for prompt, generation in outputs:
        forced = _tokenised(loaded, loaded.vocabulary.render(prompt, system), generation, stop)
        if reason := _why_unscorable(loaded, forced):
            yield Generation(generation.example, generation.sample, generation.text, None, None, reason=reason)
        else:
            scorable.append(forced)
    if not scorable:
        return
    with tapped(loaded, optional) as tap:
        if loaded.continuous:
            passes = flat_passes(loaded.model, scorable, tap.own_weights if tap else None)
        else:
            passes = padded_passes(loaded.model, scorable, loaded.decoder_start)
        for logits, readings in passes:
            yield from _rescored(loaded, logits, readings, optional, tap)


def _why_unscorable(loaded: LoadedModel, forced: Forced) -> str | None:
    if forced.generation.reason == BROKEN_OFF:
        return BROKEN_OFF
    if forced.generation.text is None or not forced.prompt or not forced.output:
        return "the prompt or the text is missing"
    if loaded.room_after(forced.prompt, len(forced.output)) < len(forced.output):
        return "the prompt and the text don't fit the model's window"
    return None


def _tokenised(loaded: LoadedModel, rendered: str, generation: Generation, stop: Sequence[str]) -> Forced:
    """As in generation, the token that ended the output counts. One that was cut has none."""
    vocabulary, text = loaded.vocabulary, generation.text or ""
    prompt = vocabulary.encode(rendered)
    if generation.token_ids and generation.tokens and vocabulary.pieces(generation.token_ids) == [*generation.tokens]:
        return Forced(generation, prompt, list(generation.token_ids))
    if opens_reasoning(rendered):
        text = text.removeprefix(THINK_START)
    spelled = vocabulary.without_special_tokens("".join(generation.tokens or ()))
    # A server that lists the stop string's token shows how the output ended.
    ending = spelled.removeprefix(text) if spelled.startswith(text) else ""
    if not ending and stop and generation.finish_reason == "stop":
        ending = stop[0]
    text += ending
    output = vocabulary.tokenizer.encode(text, add_special_tokens=False, verbose=False)
    if loaded.decoder_start is None:
        # Alone, a text can gain a leading space that it doesn't have behind the prompt.
        whole = vocabulary.encode(rendered + text)
        output = whole[len(prompt) :] if whole[: len(prompt)] == prompt else output
    if not ending and generation.finish_reason != "length":
        output += [vocabulary.end_token]
    return Forced(generation, prompt, output)


def _rescored(
    loaded: LoadedModel,
    logits: torch.Tensor,
    readings: list[Reading],
    optional: Mapping[str, Statistic],
    tap: Tap | None,
) -> Iterator[Generation]:
    of_logits = from_logits(optional)
    rows = torch.tensor([row for reading in readings for row in reading.logit_rows], device=logits.device)
    tokens = torch.tensor([token for reading in readings for token in reading.forced.output], device=logits.device)
    all_draws = iter(describe(logits, moments_of(logits), rows, tokens, of_logits))
    for reading in readings:
        forced = reading.forced
        draws = list(islice(all_draws, len(forced.output)))
        rescored = replace(
            forced.generation,
            length=len(draws),
            token_ids=forced.output,
            tokens=loaded.vocabulary.pieces(forced.output),
            logprobs=[draw.logprob for draw in draws],
            statistics=statistics_of(draws, of_logits) | (_insides(tap, reading, optional) if tap else {}),
            reason=None,
        )
        yield checked(rescored)


def _insides(tap: Tap, reading: Reading, wanted: Mapping[str, Statistic]) -> dict[str, Sequence[float]]:
    statistics: dict[str, Sequence[float]] = {}
    if LAST_STATES in wanted:
        statistics[LAST_STATES] = tap.middle_at(reading.row, reading.positions[-1])
    if reading.forced.generation.sample != GREEDY:
        return statistics
    if HIDDEN_STATES in wanted:
        statistics[HIDDEN_STATES] = tap.at(reading.row, reading.positions).mean(dim=0).tolist()
    if tap.own_weights:
        statistics[ATTENTION_WEIGHTS] = strongest_heads(tap.own_weights.at(reading.positions))
    return statistics
