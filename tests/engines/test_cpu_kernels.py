"""The CPU's kernels against plain PyTorch in float64, on shapes that the small models don't have."""

import math
import os
import platform
import random
import subprocess
import sys
from array import array
from itertools import count, islice
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from line_tracking.engines.local.batch import Batch
from line_tracking.engines.local.branch import Branch, Job
from line_tracking.engines.local.cpu.attention import CpuAttention
from line_tracking.engines.local.sampling import summarise

DTYPES = [torch.float32, torch.bfloat16]


def related_branches(seed):
    """Each starts as some of the one before, and has one or many tokens to compute. Also gives the slots used."""
    chance, new_slots, planned = random.Random(seed), count(), []
    slots = array("i")
    for _ in range(chance.randint(1, 12)):
        kept = chance.choice([0, len(slots), chance.randint(0, len(slots))])
        own = chance.choice([1, 3, 20, 150])
        slots = slots[:kept] + array("i", islice(new_slots, own))
        computed = chance.choice([kept, len(slots) - 1])
        job = Job("example", [0] * len(slots), False, 0, (), {})
        planned.append((Branch(job, [], slots=slots, computed=computed), len(slots)))
    return planned, next(new_slots)


def plain_attention(query, keys, values, scale, softcap):
    """One token's heads over these slots."""
    keys, values = (part.double().repeat_interleave(len(query) // part.shape[1], dim=1) for part in (keys, values))
    scores = torch.einsum("hi,shi->hs", query.double(), keys) * scale
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    return torch.einsum("hs,shi->hi", scores.softmax(dim=1), values), scores.logsumexp(dim=1)


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=25)
@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([7, 64, 80, 256]),
    group=st.sampled_from([1, 3, 8]),
    window=st.sampled_from([None, 1, 20, 100]),
    softcap=st.sampled_from([None, 2.0]),
)
def test_attention(dtype, seed, size, group, window, softcap):
    planned, slot_count = related_branches(seed)
    batch, scale = Batch.of(planned), 3 / math.sqrt(size)
    torch.manual_seed(seed)
    cache = CpuAttention.empty_cache((1, 2, slot_count, 2, size), dtype, torch.device("cpu"))
    cache.copy_(torch.randn(cache.shape))
    queries = torch.randn(len(batch.tokens), 2 * group, size).to(dtype)

    output, log_totals = CpuAttention(batch, cache).read(0, queries, scale, window, softcap)

    seen = [branch.slots[: at + 1].tolist() for branch, stop in planned for at in range(branch.computed, stop)]
    for token, slots in list(enumerate(seen))[:: 1 + len(seen) // 40]:
        keys, values = cache[0][:, slots[-window:] if window else slots]
        expected, expected_log_totals = plain_attention(queries[token], keys, values, scale, softcap)
        tolerance = 1e-4 if dtype == torch.float32 else 0.03
        torch.testing.assert_close(output[token].double(), expected, atol=tolerance, rtol=0)
        torch.testing.assert_close(log_totals[token].double(), expected_log_totals, atol=1e-4, rtol=0)


# float16 takes the path that a GPU takes.
@pytest.mark.parametrize("dtype", [*DTYPES, torch.float16])
@pytest.mark.parametrize(("size", "top_k"), [(5, 1), (320, 50), (50_257, 50), (49_152, 300)])
def test_the_summary_of_logits(dtype, size, top_k):
    torch.manual_seed(0)
    logits = (torch.randn(3, size) * 4 - 30).to(dtype)
    logits[1] = logits[1].sort().values
    logits[2, 3] = -math.inf

    moments, values, tokens = summarise(logits, top_k)

    logs = logits.double().log_softmax(dim=1)
    entropy, certainty = torch.special.entr(logs.exp()).sum(dim=1), -logs.mean(dim=1) - math.log(size)
    expected = torch.stack([logits.double().logsumexp(dim=1), entropy, certainty], dim=1)
    torch.testing.assert_close(moments.double(), expected, atol=1e-4, rtol=0)
    assert values.tolist() == logits.topk(top_k).values.tolist() == logits.gather(1, tokens).tolist()
    assert [len(set(row)) for row in tokens.tolist()] == [top_k] * 3


@pytest.mark.parametrize("overflow", [math.nan, math.inf])
def test_an_overflow_shows_in_its_row_alone(overflow):
    logits = torch.zeros(2, 100)
    logits[0, 70] = overflow
    assert summarise(logits, top_k=1).moments[:, 0].isfinite().tolist() == [False, True]


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are instruction sets of x86")
@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma"], ids=["SSE2", "AVX2"])
def test_older_processors_give_the_same_numbers(features, tmp_path):
    older = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    whole_model = Path(__file__).with_name("test_exactness.py::test_bfloat16_stays_near_float32")
    command = [sys.executable, "-m", "pytest", "-m", "not slow", "--basetemp", "tests", __file__, whole_model]
    subprocess.run(command, env=os.environ | older, cwd=tmp_path, check=True)
