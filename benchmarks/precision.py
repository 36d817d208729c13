"""How far log-likelihoods in half precision lie from float32: ours, and plain transformers'.

python -m benchmarks.precision MODEL ... [--device cuda] [--dtype float16] [--documents 20]

The questions are GoEmotions validation comments, from SECONDLOOK_DATA or huggingface.co. Plain
transformers gets each label as an ordinary sequence, with a softmax in float32 like ours.
"""

from collections.abc import Sequence
from typing import Any

import click
import numpy as np
import torch
import transformers

from harness_plugin import tasks
from harness_plugin.backends.hf.local_model import LocalModel
from harness_plugin.core.arrays import Floats
from harness_plugin.core.questions import Question
from harness_plugin.core.settings import Settings


def ours(name: str, questions: Sequence[Question], device: str, dtype: str) -> Floats:
    """(questions, labels)"""
    model = LocalModel.load(Settings(), pretrained=name, device=device, dtype=dtype)
    found = dict(model.loglikelihoods(questions))
    return np.array([[value for value, _ in found[index]] for index in range(len(questions))])


@torch.no_grad()
def plain(name: str, questions: Sequence[Question], device: str, dtype: str) -> Floats:
    seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(name, dtype=getattr(torch, dtype)).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return np.array([_plain(model, tokenizer, question) for question in questions])


def _plain(model: Any, tokenizer: Any, question: Question) -> list[float]:
    def tensor(ids: Sequence[int]) -> torch.Tensor:
        return torch.tensor([ids], device=model.device)

    prompt, inputs = tokenizer.encode(question.prompt), {}
    if model.config.is_encoder_decoder:
        inputs["encoder_outputs"] = model.get_encoder()(input_ids=tensor(prompt))
        prompt = [model.config.decoder_start_token_id]
    labels = [tokenizer.encode(x, add_special_tokens=False) for x in question.continuations]
    steps: dict[tuple[int, ...], torch.Tensor] = {}
    for label in sorted(labels, key=len, reverse=True):
        if tuple(label[:-1]) not in steps:
            ids = {"decoder_input_ids" if inputs else "input_ids": tensor(prompt + label[:-1])}
            logits = model(**inputs, **ids).logits[0, -len(label) :].float().log_softmax(-1)
            steps = {tuple(label[:depth]): row for depth, row in enumerate(logits)} | steps
    return [sum(float(steps[tuple(x[:i])][x[i]]) for i in range(len(x))) for x in labels]


@click.command()
@click.argument("models", nargs=-1, required=True)
@click.option("--device", default="cpu")
@click.option("--dtype", default="bfloat16")
@click.option("--documents", default=20)
def main(models: Sequence[str], device: str, dtype: str, documents: int) -> None:
    label_set, comments = tasks.label_set("goemotions"), tasks.documents("goemotions", "validation")
    questions = [label_set.question(comment["text"]) for comment in comments[:documents]]
    click.echo(f"Gaps to plain transformers in float32, on {documents} comments; ± 1.96 SE.\n")
    click.echo(f"| model | ours in {dtype} | plain in {dtype} | difference | ours in float32 |")
    click.echo("|---" * 5 + "|")
    for name in models:
        exact = plain(name, questions, device, "float32")
        mine, theirs = (
            np.abs(way(name, questions, device, dtype) - exact).mean(axis=1)
            for way in (ours, plain)
        )
        error = 1.96 * (mine - theirs).std(ddof=1) / np.sqrt(documents)
        parity = np.abs(ours(name, questions, device, "float32") - exact).max()
        click.echo(
            f"| {name.rpartition('/')[2]} | {mine.mean():.4f} | {theirs.mean():.4f} | "
            f"{(mine - theirs).mean():+.4f} ± {error:.4f} | at most {parity:.0e} |"
        )


if __name__ == "__main__":
    main()
