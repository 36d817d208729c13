"""How to get the evidence that is needed, given what the server supports."""

import math
from dataclasses import dataclass

from harness_plugin.backends.needs import Needs
from harness_plugin.backends.openai.options import ServerOptions
from harness_plugin.backends.openai.probe import Support, probe
from harness_plugin.backends.openai.server import Server
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings

_NEED_LOGPROBS = ("softmax", "temperature", "debiased", "semantic")
_NO_EMBEDDINGS = "name a model with the same output embeddings, as embeddings=NAME"
_NO_INSIDES = "a server does not show the model's layers"


@dataclass(frozen=True)
class Plan:
    logprobs: bool
    follow_ups: int
    stated: bool
    hints: int
    samples: int
    missing: dict[str, str]
    """Why methods that would otherwise be reported are not."""

    def requests(self, hints: int, support: Support) -> tuple[int, int]:
        """The fewest and the most for one document that gets `hints` hints, without retries."""
        fewest = self.logprobs + self.stated + hints
        fewest += math.ceil(self.samples / support.choices_per_request)
        return fewest, fewest + (1 + hints) * self.follow_ups


def make_plan(
    server: Server, options: ServerOptions, settings: Settings, needs: Needs
) -> tuple[Plan, Support]:
    named = set(settings.methods or ())
    required = [method for method in _NEED_LOGPROBS if method in named]
    if "trajectory" in named:
        raise SecondlookError(f"trajectory is not possible: {_NO_INSIDES}. Use calibrated_hf.")
    if "semantic" in named and not options.embeddings:
        raise SecondlookError(f"For semantic, {_NO_EMBEDDINGS}.")
    if required and options.logprobs == "off":
        raise SecondlookError(f"{required[0]} needs log-probabilities. Leave out logprobs=off.")

    # Hints are compared with a first answer, which is a stated one without log-probabilities.
    needs_answer = bool(needs & {"loglikelihoods", "distracted"})
    useful = options.logprobs != "off" and needs_answer
    support = probe(
        server,
        options,
        logprobs=useful,
        sampling="samples" in needs,
        stated="stated" in needs or (needs_answer and not useful),
    )
    logprobs = bool(support.top_logprobs)
    why = "the server gives no usable log-probabilities"
    if not useful:
        why = "logprobs is off"
    elif support.thinks:
        why = "the model thinks before it answers, though asked not to, which hides its doubt"
    if useful and not logprobs and (required or options.logprobs == "on"):
        raise SecondlookError(
            f"{required[0] if required else 'logprobs=on'} is not possible at {options.base_url}: "
            f"{why}. Set logprobs=off,methods=verbalized+calidist to have the model state its "
            "confidence."
        )

    missing = {"trajectory": _NO_INSIDES}
    if not logprobs:
        missing |= dict.fromkeys(_NEED_LOGPROBS, why)
    elif not options.embeddings:
        missing["semantic"] = _NO_EMBEDDINGS
    if not settings.distractors:
        missing["calidist"] = "distractors is 0"
    plan = Plan(
        logprobs=logprobs,
        follow_ups=options.follow_ups if support.continues is not None else 0,
        stated="stated" in needs or (needs_answer and not logprobs),
        hints=settings.distractors if "distracted" in needs else 0,
        samples=options.samples if "samples" in needs else 0,
        missing={method: reason for method, reason in missing.items() if settings.wants(method)},
    )
    return plan, support
