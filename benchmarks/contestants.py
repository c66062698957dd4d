"""Contestants on their jobs, in a process of its own: `python contestants.py JOBS.json RESULTS.json`.

Each loads its model and returns the work to be timed, which returns the number of tokens generated. The peers run this
file from their own environments, so nothing is imported at the top.
"""

import gc
import json
import resource
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

Work = Callable[[], int]
cleanup = ExitStack()

# LM-Polygraph's class for each measure.
ESTIMATORS = {
    "msp": "MaximumSequenceProbability",
    "ppl": "Perplexity",
    "mte": "MeanTokenEntropy",
    "mcse": "MonteCarloSequenceEntropy",
    "mcnse": "MonteCarloNormalizedSequenceEntropy",
    "lsrl": "LexicalSimilarity",
    "tokensar": "TokenSAR",
    "semantic-entropy": "SemanticEntropy",
    "meanings": "NumSemSets",
    "degree": "DegMat",
    "eigenvalues": "EigValLaplacian",
    "eccentricity": "Eccentricity",
}
SIMILARITY_MODEL, NLI_MODEL = "cross-encoder/stsb-distilroberta-base", "cross-encoder/nli-deberta-v3-small"


def our_plan(job: dict) -> tuple:
    """A new store, and a plan whose model is loaded."""
    from line_tracking.execution.plan import Plan, Planner
    from line_tracking.records import Example
    from line_tracking.specs.settings import Spec
    from line_tracking.store.database import Store

    spec = Spec(
        name="c",
        measures=job["measures"],
        model={"name": job["model"], "dtype": job["dtype"]},
        data={"path": "-"},
        decoding={name: job[name] for name in ("max_new_tokens", "stop", "samples", "top_k")},
        scorers={"tokensar": {"model": SIMILARITY_MODEL}, "degree": {"model": NLI_MODEL}},
    )
    store = Store(Path(cleanup.enter_context(TemporaryDirectory())) / "line.duckdb")
    engine = Planner(store).engine(spec)
    with store.writing():
        assert engine.loaded
    engine.unload = lambda: None
    examples = [Example(str(number), "train", source=text, prompt=text) for number, text in enumerate(job["prompts"])]
    return store, Plan(spec, engine, examples)


def ours(job: dict) -> Work:
    """`line generate` and `line score`, with the store's writes and the loading of any second model."""
    from line_tracking.commands.score import score
    from line_tracking.execution.generating import generate_plans
    from line_tracking.scoring.pinning import pin_specs

    store, plan = our_plan(job)

    def work() -> int:
        generate_plans(store, [plan])
        score(store, [("c", pin_specs([plan.spec])[0])])
        with store.reading() as connection:
            return int(connection.exec_driver_sql("SELECT sum(length) FROM outputs").scalar_one())

    return work


def ours_off_the_fast_path(job: dict) -> Work:
    """As if the engine didn't know the model's architecture."""
    from line_tracking.engines.local.architectures import ARCHITECTURES

    ARCHITECTURES.clear()
    return ours(job)


def our_rescore(job: dict) -> Work:
    from line_tracking.records import Request

    _, plan = our_plan(job)
    requests = [Request(prompt, prompt, tuple(range(job["samples"] + 1))) for prompt in job["prompts"]]
    generated = plan.engine.generate(requests, plan.spec.decoding, 0)
    outputs = [(output.example, output) for part in generated for output in part.generations]
    return lambda: sum(output.length for part in plan.engine.reread(outputs, None, {}) for output in part.generations)


@cache
def loaded_vllm(model: str, dtype: str):
    from vllm import LLM

    return LLM(
        model,
        dtype=dtype,
        max_model_len=8192,
        max_num_seqs=256,
        max_num_batched_tokens=1024,
        enable_prefix_caching=True,
        block_size=32,  # the least it takes on a CPU. It shares only whole blocks, so its default of 128 shares little.
        enforce_eager=dtype == "float32",  # it compiles only bfloat16
    )


def vllm_outputs(llm, job: dict, prompts: list[str]) -> list:
    from vllm import SamplingParams

    shared = {"max_tokens": job["max_new_tokens"], "stop": job["stop"], "logprobs": 0}
    modes = [SamplingParams(temperature=0, **shared)]
    if job["samples"]:
        modes.append(SamplingParams(n=job["samples"], top_k=job["top_k"], **shared))
    return llm.generate([prompt for prompt in prompts for _ in modes], modes * len(prompts), use_tqdm=False)


def vllm(job: dict) -> Work:
    """With the chosen token's log-probability alone. Its compilation and a warm-up are left out."""
    llm = loaded_vllm(job["model"], job["dtype"])
    vllm_outputs(llm, job | {"max_new_tokens": 4}, ["A warm-up", "and another"])
    llm.reset_prefix_cache()
    return lambda: sum(
        len(output.token_ids) for reply in vllm_outputs(llm, job, job["prompts"]) for output in reply.outputs
    )


def vllm_rescore(job: dict) -> Work:
    from vllm import SamplingParams

    llm = loaded_vllm(job["model"], job["dtype"])
    replies = vllm_outputs(llm, job, job["prompts"])
    outputs = [(reply.prompt_token_ids, list(output.token_ids)) for reply in replies for output in reply.outputs]
    llm.reset_prefix_cache()

    def work() -> int:
        texts = [{"prompt_token_ids": prompt + output} for prompt, output in outputs]
        llm.generate(texts, SamplingParams(max_tokens=1, prompt_logprobs=0), use_tqdm=False)
        return sum(len(output) for _, output in outputs)

    return work


def stock(job: dict) -> tuple:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

    seq2seq = AutoConfig.from_pretrained(job["model"]).is_encoder_decoder
    kind = AutoModelForSeq2SeqLM if seq2seq else AutoModelForCausalLM
    model = kind.from_pretrained(job["model"], dtype=job["dtype"])
    torch.manual_seed(0)
    return model.eval(), AutoTokenizer.from_pretrained(job["model"], padding_side="right" if seq2seq else "left")


def end_tokens(tokenizer) -> list[int]:
    """Every workload stops at a newline, and naming the tokens that hold one is a peer's fastest way to do that."""
    pieces = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    return [tokenizer.eos_token_id, *(token for token, piece in enumerate(pieces) if "\n" in piece)]


def count(outputs: Iterable[list[int]], ends: list[int]) -> int:
    """As ours are counted: up to and with the token that ends an output, and no padding."""
    ending = set(ends)
    return sum(next((at + 1 for at, token in enumerate(output) if token in ending), len(output)) for output in outputs)


def polygraph(job: dict) -> Work:
    from lm_polygraph import WhiteboxModel, estimators
    from lm_polygraph.defaults.register_default_stat_calculators import register_default_stat_calculators
    from lm_polygraph.utils.builder_enviroment_stat_calculator import BuilderEnvironmentStatCalculator
    from lm_polygraph.utils.dataset import Dataset
    from lm_polygraph.utils.generation_parameters import GenerationParameters
    from lm_polygraph.utils.manager import UEManager

    model, tokenizer = stock(job)
    seq2seq, ends = model.config.is_encoder_decoder, end_tokens(tokenizer)
    parameters = GenerationParameters(top_k=job["top_k"], stop_strings=None if seq2seq else job["stop"])
    whitebox = WhiteboxModel(model, tokenizer, job["model"], "Seq2SeqLM" if seq2seq else "CausalLM", parameters)
    measures = [getattr(estimators, ESTIMATORS[name])() for name in job["measures"]]
    # Its defaults would also keep attention maps and hidden states, which these measures don't need.
    calculators = register_default_stat_calculators("Whitebox", output_attentions=False, output_hidden_states=False)
    for calculator in calculators:
        if "nli_model" in calculator.cfg:
            calculator.cfg.nli_model.deberta_path = NLI_MODEL
        if "cross_encoder_name" in calculator.cfg:
            calculator.cfg.cross_encoder_name = SIMILARITY_MODEL
    data = Dataset(job["prompts"], [""] * len(job["prompts"]), job["batch_size"])
    manager = UEManager(
        data, whitebox, measures, BuilderEnvironmentStatCalculator(whitebox), calculators, [], [], [],
        ignore_exceptions=False, verbose=False, max_new_tokens=job["max_new_tokens"], save_stats=["sample_tokens"],
    )  # fmt: skip

    def work() -> int:
        manager()
        # It drops a sample's end token.
        samples = [
            [*sample, ends[0]][: job["max_new_tokens"]] for row in manager.stats["sample_tokens"] for sample in row
        ]
        return count(manager.stats["greedy_tokens"] + samples, ends)

    return work


def modes(job: dict) -> list[dict]:
    sampling = {"do_sample": True, "top_k": job["top_k"], "num_return_sequences": job["samples"]}
    return [{"do_sample": False}, *[sampling] * bool(job["samples"])]


def generate(job: dict) -> Work:
    """`transformers.generate`, with no statistics at all."""
    model, tokenizer = stock(job)
    prompts, size, ends = sorted(job["prompts"], key=len), job["batch_size"], end_tokens(tokenizer)

    def work() -> int:
        tokens = 0
        for start in range(0, len(prompts), size):
            inputs = tokenizer(prompts[start : start + size], padding=True, return_tensors="pt")
            first = 1 if model.config.is_encoder_decoder else inputs.input_ids.shape[1]
            for mode in modes(job):
                outputs = model.generate(**inputs, **mode, max_new_tokens=job["max_new_tokens"], eos_token_id=ends)
                tokens += count(outputs[:, first:].tolist(), ends)
        return tokens

    return work


def matrix_limit(job: dict) -> Work:
    """The model's linear layers alone, on full batches. Every token counts, a prompt's too."""
    import torch

    from line_tracking.inference.packing import PackedLinear

    layers = [layer for layer in stock(job)[0].modules() if isinstance(layer, torch.nn.Linear)]
    inputs = {layer.in_features: torch.randn(256, layer.in_features).to(layer.weight.dtype) for layer in layers}
    packed = [(PackedLinear(layer.weight), inputs[layer.in_features]) for layer in layers]

    def work(batches: int = 10) -> int:
        for layer, rows in packed * batches:
            layer(rows)
        return 256 * batches

    work(batches=1)
    return work


def timed(name: str, job: dict) -> dict:
    gc.collect()  # the last job's model
    work = globals()[name](job)
    started = time.perf_counter()
    tokens = work()
    seconds = time.perf_counter() - started
    return {"tokens": tokens, "seconds": seconds, "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


if __name__ == "__main__":
    with cleanup:
        jobs = json.loads(Path(sys.argv[1]).read_text())
        Path(sys.argv[2]).write_text(json.dumps([timed(name, job) for name, job in jobs]))
