"""The prompts and decoding settings that every contestant gets."""

from pathlib import Path

from line_tracking.datasets.examples import load_examples
from line_tracking.specs.reading import read_experiment

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Each is a shipped spec with these changes. The seed of `reason` draws worked examples of 551 tokens in all.
WORKLOADS = {
    "translate": ("wmt14-de-en", "data.path={tasks}/wmt14.parquet", "decoding.max_new_tokens=107"),
    "reason": (
        "gsm8k",
        "data.path={tasks}/gsm8k_train.jsonl.gz",
        "prompt.shots=5",
        "decoding.max_new_tokens=128",
        "seed=6",
    ),
    "t5": (
        "wmt14-de-en",
        "data.path={tasks}/wmt14.parquet",
        "decoding.max_new_tokens=107",
        "model.name=google/flan-t5-small",
    ),
    "greedy": ("wmt14-de-en", "data.path={tasks}/wmt14.parquet", "decoding.max_new_tokens=107", "decoding.samples=0"),
    "other-prompts": ("wmt19-ru-en", "data.path={tasks}/wmt19.parquet", "decoding.max_new_tokens=107"),
    "long-inputs": ("xsum", "data.path={tasks}/xsum.parquet"),
    "passages": ("squad", "data.path={tasks}/xquad_en.parquet", "decoding.samples=0"),
}


def workload(name: str, inputs: int, data: Path, dtype: str = "bfloat16", model: str = SMOL) -> dict:
    shipped, *changes = WORKLOADS[name]
    settings = [f"model.name={model}", f"data.limit={inputs}"]
    [spec] = read_experiment(shipped, [*settings, *(change.format(tasks=data / "tasks") for change in changes)]).specs
    prompts = [example.prompt for example in load_examples(spec, set()) if example.split == "train"]
    measures = ["msp", "ppl", "mte", "mcse", "mcnse", "lsrl"] if spec.decoding.samples else ["msp", "ppl", "mte"]
    job = {"model": spec.model.name, "dtype": dtype, "prompts": prompts, "measures": measures}
    return job | spec.decoding.model_dump()
