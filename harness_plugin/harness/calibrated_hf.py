"""`calibrated_hf`: lm-eval's `hf` model on secondlook's engine."""

import copy
import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.utils import simple_parse_args_string
from tqdm import tqdm

from harness_plugin.backends.hf import loading, processes
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.backends.hf.planner import documents_per_batch
from harness_plugin.backends.hints import Hints
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.questions import Question
from harness_plugin.core.settings import DEFAULT_MODEL, Settings
from harness_plugin.harness import patches
from harness_plugin.harness.calibrated import Calibrated, Response
from harness_plugin.pipeline.caching import Cache

_CONTINUATIONS_AT_ONCE = 32


class CalibratedHF(Calibrated, HFLM):
    """Takes every argument of `hf`, and those of `Settings`."""

    engine: LocalModel

    def __init__(self, pretrained: Any = DEFAULT_MODEL, **arguments: Any) -> None:
        super().__init__(pretrained=pretrained, **arguments)

    def load_engine(self, settings: Settings, arguments: dict[str, Any]) -> LocalModel:
        """`HFLM` loads the model, so that every argument of `hf` works, and hands it over."""
        pretrained = arguments.pop("pretrained")
        Hints(settings)  # a bad templates file is reported before the model loads
        batch_size = arguments.pop("batch_size", None)
        documents_per_batch(batch_size)
        answer_prefix = arguments.pop("answer_prefix", None)
        device = loading.choose_device(arguments.pop("device", None))
        precision = arguments.pop("dtype", None)
        dtype = loading.choose_dtype(precision, device)
        # lm-eval finds an automatic batch size by running out of memory, which a CPU never does.
        if batch_size is None or (device == "cpu" and str(batch_size).startswith("auto")):
            arguments["batch_size"] = 1
        else:
            arguments["batch_size"] = batch_size

        known = {*inspect.signature(HFLM).parameters, *Settings.model_fields, "answer_prefix"}
        with ExitStack() as self._loading, loading.explained(pretrained, known - {"kwargs"}):
            if isinstance(pretrained, str):
                processes.rank()  # joins the other processes before lm-eval can, on a CPU too
            else:
                self._loading.enter_context(patches.keeping_output_head(pretrained))
            HFLM.__init__(self, pretrained, device=device, dtype=dtype, **arguments)
        adapter = getattr(self.model, "active_peft_config", None)
        if self.backend == "seq2seq" and getattr(adapter, "is_prompt_learning", False):
            raise SecondlookError(
                "calibrated_hf cannot run a learned prompt on an encoder-decoder model. Use a LoRA "
                "adapter, or --model hf."
            )
        # Processes that hold one model between them could not agree on what is left to do.
        self.shares_work = self.keeps_journal = arguments.get("tp_plan") is None

        variants = [arguments.get(key) for key in ("subfolder", "gguf_file", "peft", "delta")]
        name = pretrained if isinstance(pretrained, str) else pretrained.name_or_path
        engine = LocalModel(
            self.model,
            self.tokenizer,
            settings,
            name=" + ".join(str(part) for part in (name, *variants) if part),
            batch_size=batch_size,
            max_batch_size=arguments.get("max_batch_size"),
            max_length=self.max_length,
            add_bos_token=self.add_bos_token,
            prefix_token_id=self.prefix_token_id,
            mixed_precision_dtype=self.mixed_precision_dtype,
            chat_template_args=self.chat_template_args,
            answer_prefix=answer_prefix,
            loaded_with=self.think_end_token,
        )
        return engine.in_int8() if precision == loading.INT8 else engine

    @classmethod
    def create_from_arg_string(cls, arg_string: str, additional_config: Any = None) -> Self:
        return cls.create_from_arg_obj(simple_parse_args_string(arg_string), additional_config)

    @classmethod
    def create_from_arg_obj(cls, arg_dict: dict[str, Any], additional_config: Any = None) -> Self:
        """Leave out the command line's defaults, so that the engine can choose. A batch size
        that was typed arrives as a string."""
        defaults = {"batch_size": 1, "device": "cuda:0"}
        told = {
            name: value
            for name, value in (additional_config or {}).items()
            if value is not None and value != defaults.get(name)
        }
        return cls(**told | arg_dict)

    def _get_backend(self, config: Any, *args: Any, **kwargs: Any) -> None:
        if any(x.endswith("ForSequenceClassification") for x in config.architectures or ()):
            raise SecondlookError(
                f"{config.name_or_path} is a sequence classifier, which answers no prompts. Run "
                f"it with `secondlook score FILE --model {config.name_or_path}`."
            )
        if loading.only_with_images(config):
            self.AUTO_MODEL_CLASS = loading.model_class(config)
        super()._get_backend(config, *args, **kwargs)

    def apply_chat_template(self, chat_history: Any, add_generation_prompt: bool = True) -> str:
        messages = self.engine.template.readable(chat_history)
        return super().apply_chat_template(messages, add_generation_prompt)

    def _create_model(self, *args: Any, **kwargs: Any) -> None:
        kwargs["dtype"] = loading.checkpoint_dtype(kwargs["dtype"], str(self.device), self.config)
        super()._create_model(*args, **kwargs)
        self._loading.enter_context(patches.keeping_output_head(self._model))

    def cache(self) -> Cache[Any] | None:
        """Requests hold their whole prompts, so the source names none."""
        if self.calibrated_run is None or self.calibrated_run.store is None:
            return None
        return self.pipeline.cache(self.calibrated_run.store, self.engine.source(""))

    def request_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Turn thinking off in the chat template. Generation keeps the template's default."""
        template = self.engine.template
        template.refuse_thinking()
        if not options["apply_chat_template"]:
            template.refuse_unused_prefix()
            return options
        direct = copy.copy(self)
        direct.chat_template_args = {**self.chat_template_args, "enable_thinking": False}

        def render(chat_history: Any, add_generation_prompt: bool = True) -> str:
            prompt = direct.apply_chat_template(chat_history, add_generation_prompt)
            return template.before_answer(prompt) if add_generation_prompt else prompt

        return options | {"chat_template": render}

    def other_loglikelihoods(self, requests: Sequence[Instance]) -> Iterator[tuple[int, Response]]:
        self.engine.template.refuse_thinking()
        by_context = defaultdict(list)
        for index, request in enumerate(requests):
            by_context[request.args[0]].append(index)
        groups = [
            indices[start : start + _CONTINUATIONS_AT_ONCE]
            for indices in by_context.values()
            for start in range(0, len(indices), _CONTINUATIONS_AT_ONCE)
        ]
        questions = []
        for group in groups:
            endings = tuple(requests[index].args[1] for index in group)
            questions.append(Question("", requests[group[0]].args[0], "", "", endings, endings))
        found = self.engine.loglikelihoods(questions)
        hidden = processes.rank() > 0
        for number, responses in tqdm(found, "Log-likelihoods", len(groups), disable=hidden):
            yield from zip(groups[number], responses, strict=True)

    def loglikelihood_rolling(self, requests: list[Instance], disable_tqdm: bool = False) -> list:
        rolling = super().loglikelihood_rolling
        return self.shared(requests, lambda mine: enumerate(rolling(mine, disable_tqdm)))

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        generate = super().generate_until
        return self.shared(
            requests,
            lambda mine: enumerate(generate(mine, disable_tqdm)),
            lambda request: None if request.args[1].get("do_sample") else request.args,
        )
