"""`calibrated_api`: a model behind an OpenAI-compatible chat server."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NoReturn

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from harness_plugin.backends.openai.served_model import ServedModel
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import Settings
from harness_plugin.harness.calibrated import Calibrated

_FROM_THE_COMMAND_LINE = ("batch_size", "max_batch_size", "device")


class CalibratedAPI(Calibrated, LM):
    """Takes the arguments of `Settings` and of `ServerOptions`. It keeps replies in a cache of
    its own, so --use_cache stores nothing for it."""

    engine: ServedModel

    def load_engine(self, settings: Settings, arguments: dict[str, Any]) -> ServedModel:
        LM.__init__(self)
        given = {name: x for name, x in arguments.items() if name not in _FROM_THE_COMMAND_LINE}
        return ServedModel.load(settings, **given)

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
        usage = {purpose: asdict(cost) for purpose, cost in self.engine.usage.paid.items()}
        return {"served_model": self.engine.name, "served_usage": usage}
