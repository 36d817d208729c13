"""Models with random weights in real models' shapes, for timing without a download."""

from pathlib import Path
from typing import Any

_QWEN3 = {"vocab_size": 151_936, "num_key_value_heads": 8, "head_dim": 128}


def _sizes(layers: int, width: int, inner: int, heads: int) -> dict[str, Any]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
    }


SHAPES = {
    # So small that nearly all that remains is the host's work.
    "tiny": _sizes(2, 32, 64, 2) | {"num_key_value_heads": 1, "head_dim": 16},
    "qwen3-0.6b": _QWEN3 | _sizes(28, 1024, 3072, 16) | {"tie_word_embeddings": True},
    "qwen3-1.7b": _QWEN3 | _sizes(28, 2048, 6144, 16) | {"tie_word_embeddings": True},
    "qwen3-8b": _QWEN3 | _sizes(36, 4096, 12288, 32),
}


def save(shape: str, folder: Path, tokenizer: str | None, device: str, dtype: str) -> str:
    """Write a model to `folder`. Without a `tokenizer`, one is trained on GoEmotions."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    words = AutoTokenizer.from_pretrained(tokenizer) if tokenizer else _trained_tokenizer()
    config = AutoConfig.for_model("qwen3", **{"vocab_size": len(words)} | SHAPES[shape])
    torch.manual_seed(0)
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def _trained_tokenizer() -> Any:
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    from harness_plugin import tasks

    prompts = [tasks.label_set(name).question("").prompt for name in tasks.NAMES]
    comments = [document["text"] for document in tasks.documents("goemotions", "train")]
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(
        comments + 10 * prompts, special_tokens=["<end>"], show_progress=False
    )
    return PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer, eos_token="<end>")
