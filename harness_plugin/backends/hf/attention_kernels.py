"""Attention that also gives the logarithm of its softmax's denominator.

With it, attention over two sets of keys can be computed apart and joined exactly. PyTorch's public
function drops that value, so its kernels are called by name.
"""

import torch
from torch import Tensor

ALIGNMENT = 16
"""The CUDA kernel needs the rows of a mask and of a head to start at multiples of this."""


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    *,
    scale: float | None,
    softcap: float | None,
    fused: bool,
) -> tuple[Tensor, Tensor]:
    """The output (batch, heads, queries, width) and its log-sum-exp (batch, heads, queries).

    `mask` is (batch, 1, queries, keys), is added to the scores, and hides no whole row.
    """
    width = query.shape[-1]
    if fused and softcap is None and value.shape[-1] == width:
        if query.device.type == "cpu":
            return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
                query, key, value, attn_mask=mask, scale=scale
            )
        if query.device.type == "cuda" and width % ALIGNMENT == 0:
            return cuda_attention(query, key, value, mask, scale=scale)
    # In float32, as the kernels do it: half precision rounds a score of 100 to the nearest 0.5.
    with torch.autocast(query.device.type, enabled=False):
        scores = (query.float() @ key.float().mT).mul_(width**-0.5 if scale is None else scale)
        if softcap is not None:
            scores.div_(softcap).tanh_().mul_(softcap)
        if mask is not None:
            scores += mask
        return (scores.softmax(-1) @ value.float()).to(value.dtype), scores.logsumexp(-1)


def cuda_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *, scale: float | None
) -> tuple[Tensor, Tensor]:
    bias = None if mask is None else mask.expand(-1, query.shape[1], -1, -1)
    output, totals, *_ = torch.ops.aten._scaled_dot_product_efficient_attention(
        query, key, value, bias, compute_log_sumexp=True, scale=scale
    )
    return output, totals[:, :, : query.shape[2]]  # the kernel pads them
