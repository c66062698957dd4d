"""The GPU's attention kernel, as far as it can be checked without a GPU: interpreted, and compiled for real ones."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

triton = pytest.importorskip("triton", reason="run `pip install triton` (Linux only)")
pytestmark = pytest.mark.slow

# Triton must know that it is interpreting before it is imported, so this runs in another process.
INTERPRETED = """
import sys
from tiny_models import PlainModel, generate, save_tiny
from line_tracking.engines.local import attention_cuda, slot_model

calls = []
class Recorded(attention_cuda.CudaAttention):
    def _pass(self, *arguments, overlapping):
        calls.append(overlapping)
        return super()._pass(*arguments, overlapping)
slot_model.attention_on = lambda device: Recorded

from line_tracking.engines.local.cpu import fusing
fusing.fuse = lambda model: None

for architecture in ("llama", "gemma2"):
    folder = save_tiny(f"{sys.argv[1]}/{architecture}", architecture)
    prompts = ["A prefix long enough for a pass of its own. " * 2 + ending for ending in ("a", "b" * 20)]
    plain = PlainModel(folder)
    for (prompt, _), generation in generate(folder, prompts, runtime={"device": "cpu"}, max_new_tokens=5).items():
        plain.check(prompt, generation)
assert set(calls) == {True, False}
"""


def test_interpreted_it_equals_a_forward_pass(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run([sys.executable, "-c", INTERPRETED, tmp_path], env=environment, check=True)


@pytest.mark.parametrize(("capability", "shared_memory"), [(86, 99 * 1024), (90, 227 * 1024)], ids=["Ampere", "Hopper"])
@pytest.mark.parametrize(
    ("dtype", "size", "softcap"), [("bf16", 128, 0.0), ("bf16", 256, 50.0), ("fp32", 64, 0.0), ("fp32", 256, 50.0)]
)
def test_it_compiles_within_a_gpus_shared_memory(
    capability, shared_memory, dtype, size, softcap, tmp_path, monkeypatch
):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from line_tracking.engines.local.attention_cuda import _attend, tiles

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {"SOFTCAP": softcap, "KEY_HEADS": 8, "GROUP": 4, **tiles(size, int(dtype[2:]) // 8, overlapping=True)}
    types = [*[f"*{dtype}"] * 3, "*i32", "*i64", "*i64", f"*{dtype}", "*fp32", "i32", "fp32", *["constexpr"] * 7]
    aligned = {(argument,): [["tt.divisibility", 16]] for argument in range(8)}
    source = ASTSource(_attend, dict(zip(_attend.arg_names, types, strict=True)), constants, aligned)
    assert triton.compile(source, GPUTarget("cuda", capability, 32)).metadata.shared <= shared_memory
