"""`make demo`: score a slice with lm-eval, write the report, and serve the filled queue."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import click

_TASK_FOLDER = Path(__file__).parent / "task"
_FETCH = "from harness_plugin import tasks; tasks.documents('goemotions', 'test')"
_FETCH_SECONDS = 90


@click.command()
@click.option("--limit", type=click.IntRange(1), default=150, help="How many comments to score.")
@click.option("--model", help="Another model's name on huggingface.co, or its folder.")
@click.option("--port", type=int, help="The review site's port.")
def demo(limit: int, model: str | None, port: int | None) -> None:
    """Score a slice with lm-eval, write the report, and serve the queue, all in ./demo."""
    predictions, report, db = (
        "demo/predictions.jsonl",
        "demo/report.html",
        "sqlite:///demo/queue.db",
    )
    Path("demo").mkdir(exist_ok=True)

    _step("1/3  Scoring. The first run also downloads the model, about 1 GB.")
    arguments = f"predictions={predictions},queue={db}" + (f",pretrained={model}" if model else "")
    scoring = ["--model", "calibrated_hf", *_task(), "--limit", str(limit)]
    _run("lm_eval", *scoring, "--model_args", arguments)

    _step("2/3  Writing the report.")
    _run("secondlook", "report", predictions, "--out", report)
    click.echo(f"Open {Path(report).resolve().as_uri()}")

    serve = _command("secondlook", "serve", "--db", db)
    serve += [] if port is None else ["--port", str(port)]
    if sys.stdin.isatty() and sys.stdout.isatty():
        _step("3/3  Serving the queue. Ctrl-C stops it.")
        click.echo(f"$ {shlex.join(serve)}")
        os.execv(serve[0], serve)
    _step("3/3  The queue is filled. To review it:")
    click.echo(shlex.join(serve))


def _task() -> list[str]:
    """GoEmotions where it can be had. The fetch has a process of its own, so that a network that
    drops packets cannot hold the demo up."""
    try:
        fetch = [sys.executable, "-c", _FETCH]
        subprocess.run(fetch, capture_output=True, timeout=_FETCH_SECONDS, check=True)
    except subprocess.SubprocessError:
        source = "SECONDLOOK_DATA" if os.environ.get("SECONDLOOK_DATA") else "huggingface.co"
        click.echo(
            f"GoEmotions cannot be had from {source}, so the demo scores the sample comments in "
            "examples/.\nThey are model-written and model-labelled: their figures are no benchmark."
        )
        return ["--tasks", "sample_comments", "--include_path", os.path.relpath(_TASK_FOLDER)]
    return ["--tasks", "goemotions"]


def _command(program: str, *arguments: str) -> list[str]:
    """The program from this Python's environment, which need not be on PATH."""
    return [os.path.relpath(Path(sys.executable).with_name(program)), *arguments]


def _run(program: str, *arguments: str) -> None:
    command = _command(program, *arguments)
    click.echo(f"$ {shlex.join(command)}")
    if status := subprocess.call(command):
        raise click.ClickException(f"{program} stopped with status {status}. It says why above.")


def _step(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


if __name__ == "__main__":
    demo()
