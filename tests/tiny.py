"""Tiny, randomly initialised models with real tokenizers' habits, built without a download."""

from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

WORDS = """
the a of and to in is it that this was for on are you we they not no yes good bad film day
which emotion does comment express options answer text label fits best question expert says
joy anger fear love neutral sadness surprise pride grief hate speech toxic spam rude kind
"""
CHAT = (
    "{% for m in messages %}<|user|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|user|>assistant\n"
    "{% if enable_thinking is not defined or enable_thinking %}<think>{% endif %}{% endif %}"
)
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "max_position_embeddings": 512,
    "initializer_range": 0.2,
}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 8}
GRANITE = SIZES | {
    "num_key_value_heads": 2,
    "shared_intermediate_size": 64,
    "num_local_experts": 0,
    "mamba_n_heads": 4,
    "num_experts_per_tok": 1,
    "residual_multiplier": 0.5,
    "position_embedding_type": "rope",
}
T5 = {"d_model": 64, "d_ff": 64, "d_kv": 8, "num_layers": 3, "num_heads": 2}
ARCHITECTURES = {
    "llama": ("llama", GROUPED),
    "qwen3": ("qwen3", GROUPED),
    "phi3": ("phi3", SIZES | {"num_key_value_heads": 2}),
    # Phi-4-mini: partial rotary embeddings whose scale changes past the original length.
    "phi4_mini": (
        "phi3",
        SIZES
        | {
            "num_key_value_heads": 2,
            "tie_word_embeddings": True,
            "sliding_window": 512,
            "original_max_position_embeddings": 128,
            "rope_parameters": {
                "rope_type": "longrope",
                "rope_theta": 10000.0,
                "partial_rotary_factor": 0.75,
                "short_factor": [1.0, 1.0, 1.0],
                "long_factor": [1.0, 2.0, 4.0],
            },
        },
    ),
    "gemma3": (
        "gemma3_text",
        GROUPED
        | {
            "sliding_window": 16,
            "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
        },
    ),
    "gpt2": ("gpt2", {"n_embd": 32, "n_layer": 3, "n_head": 4, "initializer_range": 0.2}),
    "gpt_neox": ("gpt_neox", SIZES),
    "moe": (
        "qwen3_moe",
        GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    ),
    "t5": ("t5", T5 | {"feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0}),
    "sinks": ("gpt_oss", GROUPED | {"num_local_experts": 2, "num_experts_per_tok": 1}),
    "gemma2": (
        "gemma2",
        GROUPED
        | {
            "attn_logit_softcapping": 0.5,
            "query_pre_attn_scalar": 8,
            "final_logit_softcapping": None,
        },
    ),
    # Per-layer embeddings, wider heads in full attention, and layers that borrow keys and values.
    "gemma4": (
        "gemma4_text",
        GROUPED
        | {
            "num_hidden_layers": 4,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
            "num_kv_shared_layers": 2,
            "global_head_dim": 16,
            "hidden_size_per_layer_input": 8,
            "vocab_size_per_layer_input": 600,
        },
    ),
    "granite4": ("granitemoehybrid", GRANITE | {"layer_types": ["attention"] * 3}),
    "granite4_hybrid": (
        "granitemoehybrid",
        GRANITE
        | {"layer_types": ["mamba", "attention", "mamba"], "num_local_experts": 2}
        | {"mamba_d_state": 4, "mamba_chunk_size": 16},
    ),
    "lfm2": (
        "lfm2",
        SIZES | {"num_key_value_heads": 2, "layer_types": ["conv", "full_attention", "conv"]},
    ),
    "qwen3_5": (
        "qwen3_5_text",
        GROUPED
        | {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
        | dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim"], 8)
        | dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads"], 2),
    ),
    "bloom": ("bloom", {"hidden_size": 32, "n_layer": 2, "n_head": 4, "initializer_range": 0.2}),
    "mamba": ("mamba", {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4}),
    "bart": (
        "bart",
        {"d_model": 32, "init_std": 0.2, "decoder_start_token_id": 1}
        | dict.fromkeys(["encoder_layers", "decoder_layers"], 2)
        | dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 4)
        | dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim"], 64),
    ),
}


@cache
def _trained():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=520,
        special_tokens=["<pad>", "</s>", "<s>", "<|user|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([" " + " ".join(WORDS.split())], trainer)
    return tokenizer.to_str()


def tokenizer(frame="$A"):
    inner = Tokenizer.from_str(_trained())
    inner.post_processor = processors.TemplateProcessing(
        single=frame, special_tokens=[("</s>", 1), ("<s>", 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner,
        pad_token="<pad>",
        eos_token="</s>",
        bos_token="<s>",
        chat_template=CHAT,
    )


def save(architecture, folder, seed=0):
    """Write a model and its tokenizer to `folder`, and return the folder as `pretrained`."""
    kind, options = ARCHITECTURES[architecture]
    words = tokenizer({"t5": "$A </s>", "gemma3": "<s> $A"}.get(architecture, "$A"))
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(words), pad_token_id=0, eos_token_id=1, bos_token_id=2, **options
    )
    seq2seq = config.is_encoder_decoder
    build = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    torch.manual_seed(seed)
    model = build.from_config(config)
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):  # Gemma 4's are 1 before training
            buffer.fill_(0.8)
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)
