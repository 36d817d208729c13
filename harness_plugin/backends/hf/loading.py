"""Loading a model: where it runs, in which precision, and what to say when it cannot be had."""

import hashlib
import logging
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeGuard

import torch
import transformers
from accelerate.utils import align_module_device
from torch import Tensor, nn
from transformers.models.auto import modeling_auto

from harness_plugin.backends.hf import memory, processes
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import suggest

INT8 = "int8"
"""The model is loaded in float32, and `int8.quantise` does the rest."""

_SAMPLED_VALUES = 61
"""Of each tensor. A prime, so that they do not all come from one column."""


def choose_device(asked: str | None) -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if asked in (None, "auto"):
        return processes.device() or (accelerator.type if accelerator else "cpu")
    kind = str(asked).partition(":")[0]
    if kind != "cpu" and (accelerator is None or kind != accelerator.type):
        present = f"cpu and {accelerator.type}" if accelerator else "only cpu"
        raise SecondlookError(
            f"There is no device {asked!r} here: PyTorch finds {present}. "
            "Leave the device out to have it chosen."
        )
    return str(asked)


def choose_dtype(asked: Any, device: str) -> torch.dtype | str:
    """float32 on a CPU, since most emulate a checkpoint's bfloat16. On an accelerator, bfloat16
    where the hardware has it, else "auto", which `checkpoint_dtype` settles."""
    if asked in (None, "auto"):
        if device.startswith("cpu"):
            return torch.float32
        native = device.startswith("cuda") and torch.cuda.is_bf16_supported(False)
        return torch.bfloat16 if native else "auto"
    if asked == INT8:
        if device != "cpu" or not has_onednn():
            raise SecondlookError(
                "dtype=int8 needs an x86 processor with AVX2, and device=cpu. Leave the dtype out."
            )
        return torch.float32
    dtype = getattr(torch, asked, None) if isinstance(asked, str) else asked
    if not isinstance(dtype, torch.dtype) or not dtype.is_floating_point:
        names = ("auto", "float32", "bfloat16", "float16", INT8)
        raise SecondlookError(f"Unknown dtype {asked!r}. {suggest(str(asked), names)}")
    return dtype


def checkpoint_dtype(chosen: torch.dtype | str, device: str, config: Any) -> torch.dtype | str:
    """A card without bfloat16 only emulates it, and a model that was trained in it may overflow
    in float16. So there, such a checkpoint runs in float32."""
    emulated = device.startswith("cuda") and getattr(config, "dtype", None) != torch.float16
    return torch.float32 if chosen == "auto" and emulated else chosen


def has_onednn() -> bool:
    capability = torch.backends.cpu.get_cpu_capability()
    return torch.backends.mkldnn.is_available() and capability.startswith("AVX")


@contextmanager
def explained(pretrained: object, arguments: Collection[str]) -> Iterator[None]:
    """Turn the errors of loading `pretrained` into ones that name the fix.

    Arguments that we do not know go on to transformers, so only it can tell a misspelt one.
    """
    noisy = logging.getLogger("transformers.modeling_utils")
    noisy.addFilter(_worth_telling)
    try:
        with memory.for_model(pretrained):
            yield
    except TypeError as error:
        if not (match := re.search(r"unexpected keyword argument '(\w+)'", str(error))):
            raise
        raise SecondlookError(
            f"Unknown model argument {match[1]!r}. {suggest(match[1], arguments)}"
        ) from None
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, OSError) or str(pretrained) in cause:
            cause += (
                "\n`pretrained` is a model's name on huggingface.co, or a folder that holds one. "
                "Check the spelling and the connection; a gated model needs `hf auth login`."
            )
        raise SecondlookError(f"Cannot load the model {pretrained!r}: {cause}") from None
    finally:
        noisy.removeFilter(_worth_telling)


def _worth_telling(record: logging.LogRecord) -> bool:
    """flan-t5's configuration ties two weights that differ. transformers rightly keeps both."""
    return "so we will NOT tie them" not in record.getMessage()


def configuration(pretrained: str, arguments: Mapping[str, Any]) -> transformers.PretrainedConfig:
    """No weights are loaded."""
    stated = {name: arguments[name] for name in ("problem_type",) if name in arguments}
    with explained(pretrained, ()):
        return transformers.AutoConfig.from_pretrained(
            pretrained, **hub_arguments(arguments), **stated
        )


def is_bare_encoder(config: transformers.PretrainedConfig) -> bool:
    """Whether it is a model like BERT that has no head to answer with."""
    kinds = config.architectures or ()
    return (
        config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        and not (config.is_encoder_decoder or getattr(config, "is_decoder", False))
        and not any(kind.endswith(("ForCausalLM", "LMHeadModel")) for kind in kinds)
    )


def hub_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those that say where a model's files are, for its configuration and its tokenizer too."""
    names = ("revision", "subfolder", "trust_remote_code", "cache_dir", "gguf_file")
    return {name: arguments[name] for name in names if name in arguments}


def load(
    pretrained: str,
    *,
    device: str,
    dtype: Any,
    tokenizer: str | None,
    kind: Any = None,
    **arguments: Any,
) -> tuple[nn.Module, transformers.PreTrainedTokenizerBase]:
    """The model, ready to run, and its tokenizer. It is a language model unless `kind` gives
    another of transformers' classes."""
    hub = hub_arguments(arguments)
    config = transformers.AutoConfig.from_pretrained(pretrained, **hub)
    model = (kind or model_class(config)).from_pretrained(
        pretrained,
        dtype=checkpoint_dtype(choose_dtype(dtype, device), device, config),
        **{"device_map": {"": device}} | arguments,
    )
    return model.eval(), transformers.AutoTokenizer.from_pretrained(tokenizer or pretrained, **hub)


def model_class(config: transformers.PretrainedConfig) -> Any:
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    return (
        transformers.AutoModelForImageTextToText
        if only_with_images(config)
        else transformers.AutoModelForCausalLM
    )


def only_with_images(config: transformers.PretrainedConfig) -> bool:
    """Whether transformers has this language model only together with its image encoder, as it
    has Mistral 3. Such a model reads text alone just as well."""
    return (
        config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
        and config.model_type not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        and not config.is_encoder_decoder
    )


def context_length(model: nn.Module, tokenizer: transformers.PreTrainedTokenizerBase) -> int:
    """The same length as lm-eval finds, so that `score` shortens the same texts."""
    config = model.config.get_text_config()
    for name in ("n_positions", "max_position_embeddings", "n_ctx"):
        if (length := getattr(config, name, None) or 0) > 0:  # XLNet gives −1 for no limit.
            return int(length)
    return int(tokenizer.model_max_length) if tokenizer.model_max_length < 10**9 else 2048


def is_ordinary(weight: object) -> TypeGuard[Tensor]:
    """False for a weight that is quantised, offloaded or split between processes."""
    return (
        isinstance(weight, Tensor)
        and type(weight.detach()) is Tensor
        and weight.is_floating_point()
        and not weight.is_meta
    )


def weights_digest(model: nn.Module) -> str:
    """Tells apart checkpoints that go by one name, from a sample of every tensor.

    It is the same for one checkpoint in float32 and in bfloat16, and in every process of a model
    that is split between processes.
    """
    digest = hashlib.sha256()
    for parameter in _parameters(model):
        for values in _stored_values(unsplit(parameter.detach())):
            flat = values.flatten()
            sample = flat[:: max(1, len(flat) // _SAMPLED_VALUES)].to(torch.bfloat16)
            digest.update(sample.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:12]


def _parameters(model: nn.Module) -> Iterator[Tensor]:
    """Those in memory. Only where even the first is offloaded are they read from the disk."""
    if not next(model.parameters()).is_meta:
        yield from (x for x in model.parameters() if isinstance(x, nn.Parameter) and not x.is_meta)
        return
    for module in model.modules():
        with align_module_device(module):
            yield from (x for x in module.parameters(recurse=False) if not x.is_meta)


def unsplit(weight: Any) -> Any:
    """All of a weight, even if it is split between processes. They must then all call this."""
    if hasattr(weight, "full_tensor"):
        weight = weight.detach().full_tensor()
    return weight.wait() if hasattr(weight, "wait") else weight


def _stored_values(tensor: Tensor) -> Iterator[Tensor]:
    """A quantised weight only wraps other tensors, and supports few operations itself."""
    if hasattr(tensor, "__tensor_flatten__"):
        for name in tensor.__tensor_flatten__()[0]:
            yield from _stored_values(getattr(tensor, name))
    else:
        yield tensor
