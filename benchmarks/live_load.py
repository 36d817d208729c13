"""One site process and one worker under load. Run it on a quiet machine.

python -m benchmarks.live_load posts sqlite --release PATH    # waiting posts a second
python -m benchmarks.live_load coral sqlite comments.jsonl    # Coral's requests, with toxic-bert
python -m benchmarks.live_load frozen                         # decisions while a worker is frozen
python -m benchmarks.live_load litellm PROGRAM                # LiteLLM's guardrail, on a toy model

`postgresql` may stand for `sqlite`. It is started with default settings.
"""

import json
import os
import random
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any

import click
import numpy as np
import openai
import psutil
import psycopg

from benchmarks.queue_speed import databases
from review_queue.db.engine import Lock
from tests.review_queue.serving import NEXT_PAGE, Visitor, hidden_fields
from tests.review_queue.support import PASSWORD

ROOT = Path(__file__).parents[1]
TOY = ("--labels", "calm,rude", "--model", "toy")
HARMLESS = ("--harmless", "calm")
LITELLM_OFFLINE = (
    *("TELEMETRY_DISABLED", "LOCAL_MODEL_COST_MAP", "LOCAL_ANTHROPIC_BETA_HEADERS"),
    *("LOCAL_AUTOROUTER_PRESETS", "LOCAL_BLOG_POSTS", "LOCAL_POLICY_TEMPLATES"),
)
KIND = click.argument("kind", type=click.Choice(["sqlite", "postgresql"]))
_NUMBERS = count()


class Service:
    """A checkout's site and worker, as real processes with today's default settings."""

    def __init__(self, stack: ExitStack, db: str, setup: tuple[str, ...], checkout: Path) -> None:
        self.db, self._stack = db, stack
        environment = os.environ | {"PYTHONPATH": str(checkout), "SECONDLOOK_DB": db}
        self._options: dict[str, Any] = {"cwd": checkout, "env": environment, "text": True}
        self.run("setup", "--task", "tone", *setup)
        self.token = self.run("token", "add", "forum").strip()
        self.site = self._start("serve", "--port", "0", "--api-threads", "64")
        self.worker = self._start("work")
        self.port = int(re.search(r":(\d+)/", self.site.stdout.readline().split(" at ")[-1])[1])

    def run(self, *arguments: str, **options: Any) -> str:
        command = [sys.executable, "-m", "tests.toy_model", *arguments]
        return subprocess.check_output(command, **self._options, **options)

    def _start(self, *arguments: str) -> psutil.Popen:
        command = [sys.executable, "-m", "tests.toy_model", *arguments]
        process = psutil.Popen(command, stdout=subprocess.PIPE, **self._options)
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        return process

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=120))

    def send(self, connection: HTTPConnection, path: str, body: str) -> tuple[int, Any]:
        connection.request("POST", path, body.encode(), {"Authorization": f"Bearer {self.token}"})
        answer = connection.getresponse()
        return answer.status, json.loads(answer.read())

    def post(self, connection: HTTPConnection, texts: int = 1, wait: int = 50) -> Counter[str]:
        numbers = [next(_NUMBERS) for _ in range(texts)]
        lines = ({"task": "tone", "id": n, "text": f"Text {n}" + "!" * (n % 4)} for n in numbers)
        body = "\n".join(map(json.dumps, lines))
        status, answer = self.send(connection, f"/api/v1/texts?wait={wait}", body)
        assert status == 200, answer
        return Counter(item["state"] for item in answer["items"])


@contextmanager
def service(kind: str, setup: tuple[str, ...], checkout: Path = ROOT) -> Iterator[Service]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield Service(stack, stack.enter_context(databases(kind, folder))(), setup, checkout)


def posts_a_second(running: Service, clients: int, seconds: float) -> tuple[float, str]:
    """Each client posts one text, waits for the model's answer, and posts the next."""

    def client(deadline: float) -> Counter[str]:
        states = Counter[str]()
        with running.connect() as connection:
            while time.monotonic() < deadline:
                states += running.post(connection)
        return states

    def used() -> np.ndarray:
        return np.array([sum(x.cpu_times()[:2]) for x in (running.site, running.worker)])

    before, start = used(), time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        states = sum(pool.map(client, [start + seconds] * clients), Counter[str]())
    assert not states["unscored"]
    rate = states.total() / (time.monotonic() - start)
    site, worker = 1000 * (used() - before) / states.total()
    return rate, f"{site:.1f} ms of the site and {worker:.1f} ms of the worker each; {dict(states)}"


@click.group()
def main() -> None:
    pass


@main.command()
@KIND
@click.option("--release", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--clients", type=click.IntRange(1, 64), multiple=True, default=(16, 64))
@click.option("--seconds", default=8.0)
def posts(kind: str, release: Path | None, clients: tuple[int, ...], seconds: float) -> None:
    first: dict[int, float] = {}
    for checkout in filter(None, (release, ROOT)):
        with service(kind, TOY, checkout) as running:
            with running.connect() as connection:  # so that the task is past its first `learn`
                running.post(connection, 500)
            time.sleep(1.5)
            while running.worker.children():
                time.sleep(0.1)
            for many in clients:
                rate, cost = posts_a_second(running, many, seconds)
                times = rate / first.setdefault(many, rate)
                print(f"{checkout}, {many} clients: {rate:.0f} a second ({times:.2f}×), {cost}")


@main.command()
@KIND
@click.argument("comments", type=click.Path(exists=True, path_type=Path))
@click.option("--rate", default=5.0, help="Posts a second, which arrive at random.")
@click.option("--seconds", default=60.0)
@click.option("--model-args", "arguments", default="dtype=int8")
def coral(kind: str, comments: Path, rate: float, seconds: float, arguments: str) -> None:
    """COMMENTS is JSON Lines with `text`. Every other request has `doNotStore`."""
    chance = random.Random(0)
    texts = [json.loads(line)["text"] for line in comments.read_text().splitlines()]
    texts = chance.sample(texts, round(rate * seconds))
    moments = sorted(chance.uniform(0, seconds) for _ in texts)

    def analyze(text: str, unstored: bool, due: float) -> tuple[int, float]:
        body = {"comment": {"text": text}, "doNotStore": unstored, "languages": ["en"]}
        body["requestedAttributes"] = {"TOXICITY": {}}
        time.sleep(max(0.0, due - time.monotonic()))
        with running.connect() as connection:
            path = f"/v1alpha1/comments:analyze?key={running.token}"
            return running.send(connection, path, json.dumps(body))[0], time.monotonic() - due

    setup = ("--model", "unitary/toxic-bert", "--harmless", "none", "--model-args", arguments)
    with service(kind, setup) as running, ThreadPoolExecutor(64) as pool:
        while (status := analyze("Hello", True, 0)[0]) != 200:
            assert status == 503 and running.worker.poll() is None
            time.sleep(0.5)
        start = time.monotonic()
        jobs = [(x, bool(n % 2), start + moments[n]) for n, x in enumerate(texts)]
        statuses, times = zip(*pool.map(lambda job: analyze(*job), jobs), strict=True)
    median, p95, p99, most = 1000 * np.percentile(times, [50, 95, 99, 100], method="inverted_cdf")
    print(
        f"Statuses {dict(Counter(statuses))}. In ms: median {median:.0f}, p95 {p95:.0f}, ", end=""
    )
    print(f"p99 {p99:.0f}, slowest {most:.0f}.")


@main.command()
def frozen() -> None:
    """Stop a worker with SIGSTOP while it holds the feed's lock on PostgreSQL, and decide."""
    holds = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted AND objid = %s"
    with (
        service("postgresql", TOY) as running,
        running.connect() as connection,
        psycopg.connect(running.db, autocommit=True) as server,
    ):
        running.run("user", "add", "mia", "--password-stdin", input=PASSWORD)
        running.post(connection, 20)
        running.run("task", "set", "tone", "--no-require-guarantee")
        visitor = Visitor().log_in(running.port, "mia")
        form = hidden_fields(visitor.request(running.port, "/review")[1]) | {"label": 0}
        while True:
            running.post(connection, 500, wait=0)
            deadline = time.monotonic() + 1
            while time.monotonic() < deadline:
                if server.execute(holds, [int(Lock.VERDICTS)]).fetchone()[0]:
                    break
            running.worker.send_signal(signal.SIGSTOP)
            time.sleep(0.2)
            if server.execute(holds, [int(Lock.VERDICTS)]).fetchone()[0]:
                break
            running.worker.send_signal(signal.SIGCONT)
        start = time.monotonic()
        try:
            status = visitor.request(running.port, "/review", form, NEXT_PAGE)[0]
            print(f"The decision was answered {status} after {time.monotonic() - start:.1f} s.")
        finally:
            running.worker.send_signal(signal.SIGCONT)
        assert not running.post(connection)["unscored"]
        print("The worker went on after it was thawed.")


@main.command()
@click.argument("program", type=click.Path(exists=True))
def litellm(program: str) -> None:
    """PROGRAM is the `litellm` of an environment that has `litellm[proxy]`."""
    with (
        service("sqlite", TOY + HARMLESS) as running,
        tempfile.NamedTemporaryFile("w", suffix=".yaml") as file,
        ExitStack() as stack,
    ):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        site = f"http://127.0.0.1:{running.port}/v1"
        chat = {"model": "openai/x", "api_base": site, "api_key": "x", "mock_response": "Hello"}
        guard = {"guardrail": "openai_moderation", "mode": "pre_call", "default_on": True}
        guard |= {"api_base": site, "api_key": "os.environ/QUEUE_TOKEN"}
        models = [{"model_name": "chat", "litellm_params": chat}]
        guards = [{"guardrail_name": "secondlook", "litellm_params": guard}]
        json.dump({"model_list": models, "guardrails": guards}, file)
        file.flush()
        key = f"sk-{secrets.token_hex(16)}"
        offline = {f"LITELLM_{name}": "True" for name in LITELLM_OFFLINE}
        offline["LITELLM_MASTER_KEY"] = key
        command = [program, "--config", file.name, "--host", "127.0.0.1", "--port", str(port)]
        environment = os.environ | offline | {"QUEUE_TOKEN": running.token, "PYTHONPATH": ""}
        proxy = stack.enter_context(subprocess.Popen(command, env=environment, stdout=sys.stderr))
        stack.callback(proxy.terminate)
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}", api_key=key, max_retries=0)
        waiting = ["Thank you", "No!!!!"]
        while waiting and proxy.poll() is None:
            try:
                messages = [{"role": "user", "content": waiting[0]}]
                answer = client.chat.completions.create(model="chat", messages=messages)
                print(f"{waiting.pop(0)!r} passed: {answer.choices[0].message.content}")
            except openai.APIConnectionError:
                time.sleep(1)
            except openai.APIStatusError as refusal:
                print(f"{waiting.pop(0)!r} was refused: {refusal.message[:300]}")


if __name__ == "__main__":
    main()
