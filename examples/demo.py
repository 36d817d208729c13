"""`make demo`: score a slice with lm-eval, write the report, and run the site and a worker."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import click

_EXAMPLES = Path(__file__).parent
_FETCH = "from harness_plugin import tasks; tasks.documents('goemotions', 'test')"
_FETCH_SECONDS = 90
_DB = "sqlite:///demo/queue.db"
_DEFAULT_PORT = 8000


@click.command()
@click.option("--limit", type=click.IntRange(1), default=150, help="How many comments to score.")
@click.option("--model", help="Another model's name on huggingface.co, or its folder.")
@click.option("--port", type=int, help="The review site's port.")
@click.option(
    "--serve/--no-serve",
    default=None,
    help="Run the site and a worker, or print their commands.  [default: run them on a terminal]",
)
def demo(limit: int, model: str | None, port: int | None, serve: bool | None) -> None:
    """Score a slice with lm-eval, write the report, and run the queue, all in ./demo."""
    predictions, report = "demo/predictions.jsonl", "demo/report.html"
    Path("demo").mkdir(exist_ok=True)

    _step("1/4  Scoring. The first run also downloads the model, about 1 GB.")
    task, for_lm_eval, for_setup = _task()
    arguments = f"predictions={predictions},queue={_DB}" + (f",pretrained={model}" if model else "")
    scoring = ["--model", "calibrated_hf", "--tasks", task, *for_lm_eval, "--limit", str(limit)]
    _run("lm_eval", *scoring, "--model_args", arguments)

    _step("2/4  Writing the report.")
    _run("secondlook", "report", predictions, "--out", report)
    click.echo(f"Open {Path(report).resolve().as_uri()}")

    _step("3/4  Giving the task a model for texts that are posted.")
    _run("secondlook", "setup", *for_setup, "--model", model or "calibrated_hf", "--db", _DB)
    token = _new_token()

    work = _command("secondlook", "work", "--db", _DB)
    site = _command("secondlook", "serve", "--db", _DB)
    site += [] if port is None else ["--port", str(port)]
    if serve or (serve is None and sys.stdin.isatty() and sys.stdout.isatty()):
        _step("4/4  Running the site and a worker. Ctrl-C stops both.")
        _serve(site, work, task, token)
    else:
        _step("4/4  The queue is filled. Start the worker and the site below, and then try:")
        click.echo(_curl(f"http://127.0.0.1:{port or _DEFAULT_PORT}", task, token))
        click.echo(f"\n{shlex.join(work)}\n{shlex.join(site)}")


def _serve(site: list[str], work: list[str], task: str, token: str) -> None:
    """Until Ctrl-C, or until one of the two stops."""
    for stop in (x for x in signal.Signals if x.name in ("SIGTERM", "SIGHUP", "SIGBREAK")):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as running:

        def start(command: list[str], output: int | None = None) -> subprocess.Popen[str]:
            click.echo(f"$ {shlex.join(command)}")
            # Out of the terminal's reach, so that each is told to stop only once.
            process = subprocess.Popen(command, stdout=output, text=True, start_new_session=True)
            running.enter_context(process)
            running.callback(process.terminate)
            return process

        server = start(site, subprocess.PIPE)
        greeting = _greeting(server)
        if address := re.search(r" at (http://\S+)/", greeting):
            worker = start(work)
            click.echo(f"\n{greeting}\nPost a comment from another terminal:")
            click.echo(f"{_curl(address[1], task, token)}\n")
            while server.poll() is None and worker.poll() is None:
                time.sleep(0.2)
        raise click.ClickException("The site or the worker has stopped. It says why above.")


def _greeting(server: subprocess.Popen[str]) -> str:
    """The site's address and its link for the first lead, which it prints in one piece."""
    assert server.stdout
    return os.read(server.stdout.fileno(), 65_536).decode()


def _curl(address: str, task: str, token: str) -> str:
    text = json.dumps({"task": task, "id": "first", "text": "Thank you, that fixed it!"})
    header = f"Authorization: Bearer {token}"
    return shlex.join(["curl", f"{address}/api/v1/texts?wait=50", "-H", header, "-d", text])


def _new_token() -> str:
    """A token is shown only once, so an earlier run's is replaced."""
    revoke, add = (
        _command("secondlook", "token", x, "demo", "--db", _DB) for x in ("revoke", "add")
    )
    subprocess.run(revoke, capture_output=True, check=False)
    return subprocess.check_output(add, text=True, stderr=subprocess.DEVNULL).strip()


def _task() -> tuple[str, list[str], list[str]]:
    """The task's name, and the options that lm-eval and `secondlook setup` need for it.

    It is GoEmotions where that can be had. The fetch has a process of its own, so that a network
    that drops packets cannot hold the demo up.
    """
    try:
        fetch = [sys.executable, "-c", _FETCH]
        subprocess.run(fetch, capture_output=True, timeout=_FETCH_SECONDS, check=True)
    except subprocess.SubprocessError:
        source = "SECONDLOOK_DATA" if os.environ.get("SECONDLOOK_DATA") else "huggingface.co"
        click.echo(
            f"GoEmotions cannot be had from {source}, so the demo scores the sample comments in "
            "examples/.\nThey are model-written and model-labelled: their figures are no benchmark."
        )
        folder, labels = (_short(_EXAMPLES / name) for name in ("task", "comments.yaml"))
        return "sample_comments", ["--include_path", folder], ["--label-set", labels]
    return "goemotions", [], ["--task", "goemotions"]


def _command(program: str, *arguments: str) -> list[str]:
    """The program from this Python's environment, which need not be on PATH."""
    return [_short(Path(sys.executable).with_name(program)), *arguments]


def _short(path: Path) -> str:
    """Windows has no relative path to another drive."""
    return os.path.relpath(path) if path.drive == Path.cwd().drive else str(path)


def _run(program: str, *arguments: str) -> None:
    command = _command(program, *arguments)
    click.echo(f"$ {shlex.join(command)}")
    if status := subprocess.call(command):
        raise click.ClickException(f"{program} stopped with status {status}. It says why above.")


def _step(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


if __name__ == "__main__":
    demo()
