"""Each command, the Python API and the served model, at growing sizes: `python benchmarks/scale.py [ROWS...]`.

Each size is one collection. The commands then run on a small collection inside the largest store. Without ROWS, those
that run a model follow, on the demo and on a tenth of it.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import requests
from measuring import LINE, measured, write_outputs
from workloads import SMOL

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from mlflow_server import server

SIZES = (10_000, 100_000, 1_000_000, 10_000_000)
MOST_ROWS_IN_A_FRAME = 1_000_000
# Each gets the file of outputs and the home.
PROGRAMS = {
    "arrays": """
import sys, pandas, line_tracking
rows = pandas.read_parquet(sys.argv[1], columns=["token_logprobs", "correct"])
length, msp = rows.token_logprobs.map(len), -rows.token_logprobs.map(lambda each: each.sum())
debiased = line_tracking.fit(msp, length, rows.correct).apply(msp, length)
line_tracking.compare({"raw": msp, "auto": debiased}, rows.correct)
""",
    "Workspace": """
import sys, line_tracking
home = line_tracking.Workspace(sys.argv[2])
home.prr("c"), home.apply("models:/c.msp@champion", sys.argv[1]), home.sql("FROM debiased")
""",
    "pyfunc": """
import sys, pandas, line_tracking.tracking, mlflow
mlflow.set_tracking_uri(f"sqlite:///{sys.argv[2]}/mlruns/mlflow.db")
mlflow.pyfunc.load_model("models:/c.msp/1").predict(pandas.read_parquet(sys.argv[1], columns=["token_logprobs"]))
""",
}


def commands(home: Path, name: str, path: Path) -> dict[str, list]:
    verbs = {
        "import": [path, f"--name={name}", "--quality=correct"],
        "score": [name, "--measure=worst-window"],
        "length-bias": [name],
        "prr": [name],
        "report": [name],
        "fit": [name, "--measure=msp"],
        "promote": [f"{name}.msp"],
        "apply": [f"models:/{name}.msp@champion", path, "--format=csv"],
        "sql": [
            f"SELECT measure, corr(length, uncertainty) FROM observations WHERE collection = '{name}' GROUP BY ALL"
        ],
        "status": [],
        "to-label": [name],
        "attach": [name, path, "--quality=again=correct"],
        "export": [name, home / f"{name}.parquet"],
    }
    return {verb: [LINE, "--home", home, verb, *arguments] for verb, arguments in verbs.items()}


def show(title: str, named: dict[str, list]) -> None:
    click.echo(title)
    for name, command in named.items():
        seconds, gigabytes = measured(*command)
        click.echo(f"  {name:<12}{seconds:7.1f} s {gigabytes:5.1f} GB")


def show_served(home: Path) -> None:
    click.echo("`mlflow models serve`: the median request, of outputs with 30 log-probabilities each")
    command = ["mlflow", "models", "serve", "-m", "models:/c.msp@champion", "--env-manager=local", "--host=127.0.0.1"]
    settings = {"MLFLOW_TRACKING_URI": f"sqlite:///{home}/mlruns/mlflow.db", "MLFLOW_DISABLE_TELEMETRY": "true"}
    with server(command, "ping", subprocess.DEVNULL, **settings) as url:
        for rows in (1, 100, 10_000, 100_000):
            body = json.dumps({"dataframe_records": [{"token_logprobs": [-1 / 3] * 30}] * rows})
            seconds = []
            for _ in range(5):
                started = time.perf_counter()
                reply = requests.post(f"{url}/invocations", body, headers={"Content-Type": "application/json"})
                reply.raise_for_status()
                seconds.append(time.perf_counter() - started)
            click.echo(f"  {rows:>7,} outputs{median(seconds) * 1000:9,.1f} ms")


def show_stores(folder: Path, sizes: tuple[int, ...]) -> None:
    for rows in sizes:
        home, in_a_frame = folder / str(rows), rows <= MOST_ROWS_IN_A_FRAME
        tokens = 30 if in_a_frame else 8
        path = write_outputs(folder / f"{rows}.parquet", rows, tokens)
        python = {name: [sys.executable, "-c", code, path, home] for name, code in PROGRAMS.items() if in_a_frame}
        show(f"{rows:,} outputs of about {tokens} tokens", commands(home, "c", path) | python)
    show(
        f"{sizes[0]:,} outputs in a store that holds {sizes[-1]:,}",
        commands(home, "small", folder / f"{sizes[0]}.parquet"),
    )
    show_served(home)


def show_models(folder: Path) -> None:
    for limit in (20, 200):
        line = [LINE, "--home", folder / f"demo-{limit}"]
        run = [*line, "run", "demo", f"--set=data.limit={limit}"]
        rescore = [*line, "rescore", "demo", f"--model={SMOL}"]
        show(f"{2 * limit} of the demo's inputs", {"run": run, "run, again": run, "rescore": rescore})


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=int)
def main(sizes: tuple[int, ...]) -> None:
    with TemporaryDirectory() as folder:
        show_stores(Path(folder), sizes or SIZES)
        if not sizes:
            show_models(Path(folder))


if __name__ == "__main__":
    main()
