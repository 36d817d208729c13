"""An OpenAI-compatible chat server on loopback, with a toy model and faults to order."""

import json
import math
import random
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

END = "<|end|>"
PROBE = "Name three animals."
ANIMALS = {"": {"Cat": 0.5, "Dog": 0.3, "Owl": 0.1}, "Cat": {",": 0.8, " and": 0.1}}


def yes_or_no(prompt):
    """A toy model: for each reply so far, the next token's probabilities."""
    if "JSON" in prompt:
        return {"": {'{"answer": "yes", "confidence": 80}': 1.0}}
    return {"": {"yes": 0.6, "no": 0.2, "maybe": 0.1}}


class FakeServer(ThreadingHTTPServer):
    """`fault(prompt, earlier)` may name a fault, or give (status, message, headers), for a prompt
    that has been asked `earlier` times. Probes are spared unless `fault_probes` is set."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, model=yes_or_no, **quirks):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.names = ["toy"]
        self.fault = lambda prompt, earlier: None
        self.fault_probes = False
        self.rejects = ()
        self.ignores = ()
        self.continues = True
        self.most_top = 20
        self.most_choices = 128
        self.delay = 0.0
        self.animals = ANIMALS
        for name, value in quirks.items():
            getattr(self, name)
            setattr(self, name, value)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies, self.times, self.keys = [], [], []
        self.active = self.most_active = 0
        self.lock, self.closing = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def asked(self):
        """The requests about documents."""
        return [body for body in self.bodies if prompt_of(body) != PROBE]

    def objection(self, body):
        if rejected := [name for name in self.rejects if name in body]:
            return f"Unsupported parameter: {rejected[0]}"
        if body.get("top_logprobs", 0) > self.most_top or body.get("n", 1) > self.most_choices:
            return "That is too many."
        return None

    def completion(self, body):
        body = {name: value for name, value in body.items() if name not in self.ignores}
        chance = random.Random(body.get("seed"))
        choices = [self._choice(body, chance) for _ in range(body.get("n", 1))]
        usage = {
            "prompt_tokens": len(prompt_of(body).split()),
            "completion_tokens": sum(choice.pop("length") for choice in choices),
        }
        return {"model": self.names[0], "choices": choices, "usage": usage}

    def _choice(self, body, chance):
        prompt, last = prompt_of(body), body["messages"][-1]
        tree = self.animals if prompt == PROBE else self.model(prompt)
        begun = last["content"] if last["role"] == "assistant" and self.continues else ""
        text, content, ending = "", [], "length"
        for _ in range(body.get("max_tokens") or body["max_completion_tokens"]):
            probs = tree.get(begun + text, {END: 0.999, "\n": 0.001})
            ranked = sorted(probs, key=probs.get, reverse=True)
            warm = body.get("temperature", "seed" in body or "n" in body)
            token = chance.choices(list(probs), list(probs.values()))[0] if warm else ranked[0]
            top = [{"token": x, "logprob": math.log(probs[x])} for x in ranked]
            entry = top[ranked.index(token)]
            content.append({**entry, "top_logprobs": top[: body.get("top_logprobs", 0)]})
            if token == END:
                ending = "stop"
                break
            text += token
        return {
            "message": {"role": "assistant", "content": text},
            "finish_reason": ending,
            "logprobs": {"content": content} if body.get("logprobs") else None,
            "length": len(content),
        }


def prompt_of(body):
    return next(turn["content"] for turn in body["messages"] if turn["role"] == "user")


def _spoil(completion, fault):
    choice = completion["choices"][0]
    first = ((choice["logprobs"] or {}).get("content") or [{}])[0]
    match fault:
        case "null logprobs":
            choice["logprobs"] = None
        case "missing logprobs":
            del choice["logprobs"]
        case "null content":
            choice["logprobs"] = {"content": None}
        case "no top tokens":
            first["top_logprobs"] = []
        case "null values" | "zero values" | "nan values":
            value = {"null": None, "zero": 0, "nan": math.nan}[fault.split()[0]]
            for entry in first.get("top_logprobs", []):
                entry["logprob"] = value
        case "greedy values":
            for rank, entry in enumerate(first.get("top_logprobs", [])):
                entry["logprob"] = -9999.0 if rank else 0.0
        case "empty":
            choice.update(message={"content": ""}, logprobs=None, finish_reason="stop")
        case "no choices":
            completion["choices"] = []
        case "refusal":
            choice.update(message={"content": None, "refusal": "I can't help."}, logprobs=None)
        case "filtered":
            choice.update(message={"content": None}, logprobs=None, finish_reason="content_filter")
        case "filtered with a cause":
            completion["choices"] = [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]
        case "thinking":
            choice["message"]["reasoning_content"] = "Let me see."
        case "only thinking":
            choice["message"] = {"content": "", "reasoning": "Let me see."}
        case "no usage":
            del completion["usage"]
    return completion


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(200, {"data": [{"id": name} for name in self.server.names]})

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = prompt_of(body)
        with server.lock:
            earlier = sum(prompt_of(other) == prompt for other in server.bodies)
            server.bodies.append(body)
            server.times.append(time.monotonic())
            server.keys.append(self.headers["Authorization"])
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        spared = prompt == PROBE and not server.fault_probes
        time.sleep(0 if spared else server.delay)
        fault = None if spared else server.fault(prompt, earlier)
        with server.lock:
            server.active -= 1
        with suppress(ConnectionError):
            self._reply(body, fault)

    def _reply(self, body, fault):
        if self.path != "/v1/chat/completions":
            fault = (404, "No such page.", {})
        elif objection := self.server.objection(body):
            fault = (400, objection, {})
        match fault:
            case (status, message, headers):
                self._send(status, {"error": {"message": message, "code": message}}, headers)
            case (status, content):
                self._send(status, content)
            case "stall":
                self.server.closing.wait(60)
            case "trickle":
                self._begin(200, 10**6)
                while not self.server.closing.wait(0.02):
                    self.wfile.write(b" ")
            case "cut":
                pass
            case "cut in the body":
                self._begin(200, 1000)
                self.wfile.write(b'{"choices": [')
            case "html":
                self._begin(200, 6)
                self.wfile.write(b"<html>")
            case _:
                self._send(200, _spoil(self.server.completion(body), fault))

    def _send(self, status, content, headers=None):
        data = json.dumps(content).encode()
        self._begin(status, len(data), headers)
        self.wfile.write(data)

    def _begin(self, status, length, headers=None):
        self.send_response(status)
        fixed = {"Content-Type": "application/json", "Content-Length": length}
        for name, value in (fixed | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
