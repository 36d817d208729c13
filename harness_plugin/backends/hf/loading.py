"""Loading a model: where it runs, in which precision, and what to say when it cannot be had."""

import hashlib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from torch import nn

from harness_plugin.backends.hf import processes
from harness_plugin.core.errors import SecondlookError
from harness_plugin.core.settings import suggest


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
    where the hardware has it, else the checkpoint's own."""
    if asked in (None, "auto"):
        if device.startswith("cpu"):
            return torch.float32
        native = device.startswith("cuda") and torch.cuda.is_bf16_supported(False)
        return torch.bfloat16 if native else "auto"
    dtype = getattr(torch, asked, None) if isinstance(asked, str) else asked
    if not isinstance(dtype, torch.dtype) or not dtype.is_floating_point:
        names = ("auto", "float32", "bfloat16", "float16")
        raise SecondlookError(f"Unknown dtype {asked!r}. {suggest(str(asked), names)}")
    return dtype


@contextmanager
def explained(pretrained: object, arguments: Collection[str]) -> Iterator[None]:
    """Turn the errors of loading `pretrained` into ones that name the fix.

    Arguments that we do not know go on to transformers, so only it can tell a misspelt one.
    """
    try:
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


def load(
    pretrained: str, *, device: str, dtype: Any, tokenizer: str | None, **arguments: Any
) -> tuple[nn.Module, transformers.PreTrainedTokenizerBase]:
    """The model, ready to run, and its tokenizer."""
    hub = {
        name: arguments[name]
        for name in ("revision", "subfolder", "trust_remote_code", "cache_dir", "gguf_file")
        if name in arguments
    }
    config = transformers.AutoConfig.from_pretrained(pretrained, **hub)
    kind = (
        transformers.AutoModelForSeq2SeqLM
        if config.is_encoder_decoder
        else transformers.AutoModelForCausalLM
    )
    model = kind.from_pretrained(
        pretrained, dtype=choose_dtype(dtype, device), **{"device_map": {"": device}} | arguments
    )
    return model.eval(), transformers.AutoTokenizer.from_pretrained(tokenizer or pretrained, **hub)


def context_length(model: nn.Module, tokenizer: transformers.PreTrainedTokenizerBase) -> int:
    """The same length as lm-eval finds, so that `score` shortens the same texts."""
    config = model.config.get_text_config()
    for name in ("n_positions", "max_position_embeddings", "n_ctx"):
        if length := getattr(config, name, None):
            return int(length)
    return int(tokenizer.model_max_length) if tokenizer.model_max_length < 10**9 else 2048


def weights_digest(model: nn.Module) -> str:
    """Tells apart checkpoints that go by one name, from a sample of every tensor.

    It is the same for one checkpoint in float32 and in bfloat16.
    """
    digest = hashlib.sha256()
    for parameter in model.parameters():
        if isinstance(parameter, nn.Parameter) and not parameter.is_meta:
            flat = parameter.detach().flatten()
            sample = flat[:: max(1, len(flat) // 61)].to(torch.bfloat16)
            digest.update(sample.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:12]
