"""However the work is batched, interrupted or squeezed, the outputs are the same."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import PlainModel, generate, save_tiny

from line_tracking.engines.local import generation
from line_tracking.engines.local.engine import LocalEngine
from line_tracking.engines.local.slot_model import SlotModel
from line_tracking.errors import LineError
from line_tracking.records import Request
from line_tracking.specs.settings import Decoding, Model, Runtime

PROMPTS = ["The prompts start alike, for more than 32 bytes: " + "xy"[n % 2] * (n * 7 % 30) + str(n) for n in range(8)]
DECODING = {"samples": 4, "max_new_tokens": 24, "top_k": 20}


@pytest.fixture(scope="module", params=["gemma2", "bloom", "t5"])
def engine(request, tmp_path_factory):
    return LocalEngine(Model(name=save_tiny(tmp_path_factory.mktemp("model"), request.param)), Runtime())


@pytest.fixture(scope="module")
def expected(engine):
    return generate(engine, PROMPTS, **DECODING)


def assert_same(generations, expected):
    for key, output in generations.items():
        assert output.token_ids == expected[key].token_ids
        assert output.logprobs == pytest.approx(expected[key].logprobs, abs=1e-3)


@settings(max_examples=6)
@given(
    prompts=st.lists(st.sampled_from(PROMPTS), min_size=1, unique=True),
    batch_size=st.integers(2, 64),
    memory_gb=st.sampled_from([1e-6, 5e-5, 1.0]),
)
def test_batch_order_and_memory_change_nothing(engine, expected, prompts, batch_size, memory_gb):
    generations = generate(engine, prompts, runtime={"batch_size": batch_size, "memory_gb": memory_gb}, **DECODING)
    assert len(generations) == len(prompts) * 5
    assert_same(generations, expected)


def test_a_resumed_sample_is_the_one_that_an_unbroken_run_draws(engine, expected):
    [resumed] = [
        output
        for finished in engine.generate([Request("e", PROMPTS[2], (3,))], Decoding(**DECODING), seed=0)
        for output in finished.generations
    ]
    assert resumed.token_ids == expected[PROMPTS[2], 3].token_ids


def test_the_seed_changes_samples_but_not_the_greedy_output(engine, expected):
    other = generate(engine, PROMPTS, seed=1, **DECODING)
    same = {
        sample for (prompt, sample), output in other.items() if output.token_ids != expected[prompt, sample].token_ids
    }
    assert same == {1, 2, 3, 4}


@pytest.mark.parametrize("batch_size", [1, 64])
def test_a_passage_is_computed_once_for_all_its_questions(tiny_model, monkeypatch, batch_size):
    logits, computed = SlotModel.logits, []

    def counted(model, batch, rows):
        computed.append(len(batch.tokens))
        return logits(model, batch, rows)

    monkeypatch.setattr(SlotModel, "logits", counted)
    questions = ["x", "yy", "zzz"]
    prompts = ["Read: " + letter * 100 + question for question in questions for letter in "ab"]
    generations = generate(tiny_model, prompts, runtime={"batch_size": batch_size}, samples=0, max_new_tokens=1)

    assert sum(computed) == len("Read: ") + 2 * (100 + len("".join(questions)))  # a token is a byte
    plain = PlainModel(tiny_model)
    for (prompt, _), output in generations.items():
        plain.check(prompt, output)


# Llama's layers are fused on a CPU, and OLMo's are not.
@pytest.mark.parametrize("architecture", ["llama", "olmo2"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_overflow_in_one_prompt_spoils_no_other(tmp_path, architecture, dtype):
    folder = save_tiny(tmp_path, architecture, tie_word_embeddings=False)
    broken = PlainModel(folder)
    broken.model.get_input_embeddings().weight.data[broken.tokenizer.encode("!")] = torch.inf
    broken.model.save_pretrained(folder)
    engine = LocalEngine(Model(name=folder, dtype=dtype), Runtime())
    overflowing = "Q: overflow! This is the longest prompt, which runs first"
    prompts = [overflowing, *(f"Q: {number}" for number in range(5))]

    generations = generate(engine, prompts, samples=0, max_new_tokens=2)
    given = [(prompt, output) for (prompt, _), output in generations.items()]
    reread = [output for part in engine.reread(given, None, {}) for output in part.generations]

    for outputs in (generations.values(), reread):
        assert [output.example for output in outputs if output.logprobs is None] == [overflowing]


def limit_rows(monkeypatch, most):
    """Run out of memory late in any step of more rows, from the third step on. Returns the refused sizes."""
    draw, steps, refused = generation.draw, [], []

    def limited(logits, *rest):
        steps.append(len(logits))
        if len(logits) > most and len(steps) > 2:
            refused.append(len(logits))
            raise torch.OutOfMemoryError
        return draw(logits, *rest)

    monkeypatch.setattr(generation, "draw", limited)
    return refused


def test_running_out_of_memory_shrinks_the_batch_and_goes_on(engine, expected, monkeypatch):
    refused = limit_rows(monkeypatch, 3)
    generations = generate(engine, PROMPTS, **DECODING)
    assert refused
    assert generations.keys() == expected.keys()
    assert_same(generations, expected)


def test_no_memory_at_all_is_a_plain_error(engine, monkeypatch):
    limit_rows(monkeypatch, 0)
    with pytest.raises(LineError, match="Out of memory even with one output"):
        generate(engine, PROMPTS, **DECODING)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["bloom", "phimoe", "lfm2", "mamba"])
def test_off_the_fast_path_longer_prompts_join_a_running_batch(tmp_path, architecture, monkeypatch, capsys):
    draw, rows = generation.draw, []

    def counted(logits, *rest):
        rows.append(len(logits))
        return draw(logits, *rest)

    monkeypatch.setattr(generation, "draw", counted)
    folder = save_tiny(tmp_path, architecture, eos_token_id=1)
    generations = generate(folder, ["x" * length for length in (14, 15, 17)], samples=0, max_new_tokens=5)

    assert rows == [1, 2, 2, 3, 3, 2, 1, 1]
    assert f"slower of the engine's two paths, since its architecture, {architecture}," in capsys.readouterr().err
    plain = PlainModel(folder)
    for (prompt, _), output in generations.items():
        plain.check(prompt, output)
