"""`calibrated_api`: a model behind an OpenAI-compatible chat server."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, NoReturn

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from harness_plugin.backends.hf import processes
from harness_plugin.backends.openai.served_model import ServedModel
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.questions import Question, Scored
from harness_plugin.core.records import Source
from harness_plugin.core.settings import Settings
from harness_plugin.harness.calibrated import Calibrated, Response
from harness_plugin.harness.task_documents import documents

_FROM_THE_COMMAND_LINE = ("batch_size", "max_batch_size", "device")


class CalibratedAPI(Calibrated, LM):
    """Takes the arguments of `Settings` and of `ServerOptions`. It keeps replies in a cache of
    its own, so --use_cache stores nothing for it."""

    def __init__(self, **arguments: Any) -> None:
        LM.__init__(self)
        given = {name: x for name, x in arguments.items() if name not in _FROM_THE_COMMAND_LINE}
        settings, given = Settings.take(given)
        self.configure(settings)
        self._rank = processes.rank()
        self.served = ServedModel.load(settings, **given)

    def source(self, prompt: str) -> Source:
        return self.served.source(prompt)

    def score(self, questions: Sequence[Question]) -> Iterator[tuple[int, Scored]]:
        return self.served.score(questions)

    def loglikelihood(self, requests: list[Instance], disable_tqdm: bool = False) -> list[Response]:
        """Refuse what cannot be answered, and count the rest, before anything is paid for."""
        tasks = self.calibrated_run.tasks if self.calibrated_run else {}
        by_task = [[x for x in documents(name, tasks[name], None) if x.question] for name in tasks]
        known = {id(request) for found in by_task for x in found for request in x.instances}
        if rest := [request for request in requests if id(request) not in known]:
            self.other_loglikelihoods(rest)
        share = slice(processes.rank(), None, processes.world_size())
        mine = [x.question for found in by_task for x in found[share] if x.question]
        if not mine:
            return super().loglikelihood(requests, disable_tqdm)
        with self.served.run(len(mine), mine[0]):
            return super().loglikelihood(requests, disable_tqdm)

    def other_loglikelihoods(self, requests: Sequence[Instance]) -> NoReturn:
        raise SecondlookError(
            f"{requests[0].task_name or 'A request'} needs the likelihood of given text, which a "
            "chat server does not tell. calibrated_api answers questions that have one prompt "
            "and several choices. Leave that task out, or use calibrated_hf."
        )

    def loglikelihood_rolling(self, requests: list[Instance]) -> NoReturn:
        self.other_loglikelihoods(requests)

    def generate_until(self, requests: list[Instance]) -> NoReturn:
        raise SecondlookError(
            f"{requests[0].task_name or 'A request'} asks for free text, and calibrated_api "
            "answers only multiple-choice tasks. Run it with --model local-chat-completions."
        )

    @property
    def tokenizer_name(self) -> NoReturn:
        self.apply_chat_template([])

    def apply_chat_template(
        self, chat_history: Any, add_generation_prompt: bool = True
    ) -> NoReturn:
        raise SecondlookError(
            "The server applies the model's chat template itself. Leave out --apply_chat_template."
        )

    def get_model_info(self) -> dict[str, Any]:
        """lm-eval saves this under "config" in the results."""
        usage = {purpose: asdict(cost) for purpose, cost in self.served.usage.paid.items()}
        return {"served_model": self.served.name, "served_usage": usage}
