"""Every speed target, each beside its peer: `make benchmark`, or with ARGS='vllm prr' for some.

It needs LINE_TEST_DATA. docs/speed.md has the method and the figures.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from ctypes.util import find_library
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import other_work
from other_work import POLYGRAPH_PYTHON
from workloads import SMOL, workload

VLLM_FOLDER = Path(__file__).parents[1] / ".venv-vllm"
# Every core, loopback only, and no usage reports.
VLLM_SETTINGS = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "4",
    "VLLM_CPU_OMP_THREADS_BIND": ",".join(map(str, sorted(os.sched_getaffinity(0)))),
    "VLLM_CPU_NUM_OF_RESERVED_CPU": "0",
}
# The workload, its number of inputs, the dtype and the model. Nothing was tuned on the last four.
AGAINST_VLLM = [
    ("translate", 128, "float32", SMOL),
    ("translate", 128, "bfloat16", SMOL),
    ("reason", 64, "bfloat16", SMOL),
    ("long-inputs", 24, "bfloat16", SMOL),
    ("greedy", 256, "bfloat16", SMOL),
    ("other-prompts", 48, "bfloat16", SMOL),
    ("passages", 192, "bfloat16", SMOL),
    ("translate", 10, "bfloat16", SMOL),
    ("translate", 16, "bfloat16", "HuggingFaceTB/SmolLM2-1.7B-Instruct"),
]
NLI_MEASURES = ["semantic-entropy", "meanings", "degree", "eigenvalues", "eccentricity"]


@dataclass(frozen=True)
class Result:
    tokens: int
    seconds: float
    gigabytes: float

    @property
    def rate(self) -> float:
        return self.tokens / self.seconds


def contests(jobs: list[tuple[str, dict]], python: Path | str = sys.executable, **settings: str) -> list[Result]:
    """Each job is a contestant's name and its work. They all run in one new process."""
    with TemporaryDirectory() as folder:
        given, results = Path(folder, "jobs.json"), Path(folder, "results.json")
        given.write_text(json.dumps(jobs))
        command = [python, Path(__file__).with_name("contestants.py"), given, results]
        done = subprocess.run(command, env=os.environ | settings, text=True, capture_output=True, check=False)
        if done.returncode:
            raise click.ClickException(f"{jobs[0][0]} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
        return [Result(**result) for result in json.loads(results.read_text())]


def contest(name: str, job: dict, python: Path | str = sys.executable, **settings: str) -> Result:
    return contests([(name, job)], python, **settings)[0]


def vllm_contests(jobs: list[tuple[str, dict]]) -> list[Result]:
    """With the allocator and the threads that vLLM's manual recommends."""
    allocator = find_library("tcmalloc_minimal")
    if allocator is None:
        raise click.ClickException("vLLM is slower without tcmalloc. Run `apt-get install libtcmalloc-minimal4`.")
    preloaded = f"{allocator}:{VLLM_FOLDER / 'lib/libiomp5.so'}"
    return contests(jobs, VLLM_FOLDER / "bin/python", LD_PRELOAD=preloaded, **VLLM_SETTINGS)


def against_vllm(data: Path) -> Iterator[str]:
    yield "Tokens a second. The limit is that of the linear layers, prompts aside."
    yield f"{'':48}{'vLLM':>7}{'ours':>7}{'ratio':>7}{'first run':>11}{'limit':>7}{'our GB':>8}"
    for (dtype, model), rows in groupby(AGAINST_VLLM, key=lambda row: row[2:]):
        jobs = {(name, inputs): workload(name, inputs, data, dtype, model) for name, inputs, *_ in rows}
        smallest = workload("greedy", 1, data, dtype, model) | {"max_new_tokens": 2}
        limit = contest("matrix_limit", smallest)
        peers = vllm_contests([("vllm", job) for job in jobs.values()])
        with TemporaryDirectory() as no_kernels:
            our_jobs = [("ours", job) for job in (smallest, smallest, *jobs.values())]
            cold, warm, *results = contests(our_jobs, NUMBA_CACHE_DIR=no_kernels)
        compiling = cold.seconds - warm.seconds
        yield f"{model} in {dtype}, whose first run compiles for {compiling:.1f} s"
        for (name, inputs), peer, later in zip(jobs, peers, results, strict=True):
            first_rate = later.tokens / (later.seconds + compiling)
            label = f"  {name}, {inputs} inputs, {later.tokens:,} tokens"
            ratios = f"{later.rate / peer.rate:6.2f}x{first_rate / peer.rate:10.2f}x"
            yield f"{label:48}{peer.rate:7,.0f}{later.rate:7,.0f}{ratios}{limit.rate:7,.0f}{later.gigabytes:8.1f}"


def compared(label: str, ours: Result, peer_name: str, peer: Result) -> str:
    return f"{label:48}{ours.rate:7,.0f}   {peer_name:24}{peer.rate:7,.0f}{ours.rate / peer.rate:7.2f}x"


def whole_runs(data: Path) -> Iterator[str]:
    """In float32 on both sides, with the same second models."""
    seven, nli = (workload("translate", inputs, data, "float32") for inputs in (3, 6))
    seven["measures"].append("tokensar")
    nli["measures"] = NLI_MEASURES
    for label, job in (("the paper's seven measures", seven), ("five NLI measures", nli)):
        inputs = len(job["prompts"])
        peer = contest("polygraph", job | {"batch_size": inputs}, POLYGRAPH_PYTHON)
        yield compared(f"{label}, {inputs} inputs", contest("ours", job), "LM-Polygraph", peer)


def rescoring(data: Path) -> Iterator[str]:
    job = workload("translate", 32, data)
    ours = contest("our_rescore", job)
    yield compared("rescore, 32 inputs", ours, "generating them", contest("ours", job))
    yield compared("", ours, "vLLM's prompt_logprobs", vllm_contests([("vllm_rescore", job)])[0])


def recording(data: Path) -> Iterator[str]:
    job = workload("translate", 32, data)
    plain = contest("ours", job)
    for label, measures in (("hidden states", ["mahalanobis", "eigenscore"]), ("attention", ["rauq"])):
        recorded = contest("ours", job | {"measures": job["measures"] + measures})
        yield compared(f"recording {label}, 32 inputs", recorded, "plain generation", plain)


def other_path(data: Path) -> Iterator[str]:
    job = workload("t5", 32, data, "float32")
    peer = contest("generate", job | {"batch_size": 32})
    yield compared("flan-t5-small, 32 inputs", contest("ours", job), "transformers.generate", peer)
    job = workload("translate", 16, data)
    ours, peer = contest("ours_off_the_fast_path", job), contest("generate", job | {"batch_size": 16})
    yield compared("SmolLM2 off the fast path, 16 inputs", ours, "transformers.generate", peer)


BENCHMARKS = {
    "vllm": against_vllm,
    "whole-runs": whole_runs,
    "rescore": rescoring,
    "recording": recording,
    "other-path": other_path,
    **other_work.BENCHMARKS,
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option(
    "--data", envvar="LINE_TEST_DATA", required=True, type=click.Path(exists=True, resolve_path=True, path_type=Path)
)
def main(names: tuple[str, ...], data: Path) -> None:
    for name in names or BENCHMARKS:
        for row in BENCHMARKS[name](data):
            click.echo(row)


if __name__ == "__main__":
    main()
