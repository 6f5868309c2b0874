"""PyTorch's eager equivalent of each op in src/ops.

A function takes the op's inputs, does what a model would do only once, and returns the work to
time. That returns the op's outputs. Lists of indices arrive as `int64`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import applications
import torch
from protocol import SCALE
from torch import Tensor
from torch.nn import functional

Work = Callable[[], Tensor | Sequence[Tensor]]

causal = partial(
    functional.scaled_dot_product_attention, is_causal=True, scale=SCALE, enable_gqa=True
)


def matmul(a: Tensor, weights: Tensor) -> Work:
    return lambda: functional.linear(a, weights)


matmul_skinny = matmul


def matvec(weights: Tensor, x: Tensor) -> Work:
    """It cannot mix types, so it narrows the vector. On a CPU either form may be the quicker."""
    product = torch.mv if weights.dtype == torch.float32 else lambda w, x: functional.linear(x, w)
    return lambda: product(weights, x.to(weights.dtype))


matvec_widened = matvec


def batched_matmul(a: Tensor, b: Tensor) -> Work:
    return lambda: torch.bmm(a, b)


def fused_matmul(a: Tensor, weights: Tensor, bias: Tensor) -> Work:
    return lambda: functional.gelu(functional.linear(a, weights, bias), approximate="tanh")


def gated_matmul(a: Tensor, gate: Tensor, up: Tensor) -> Work:
    return lambda: functional.silu(functional.linear(a, gate)) * functional.linear(a, up)


def matmul_i8(a: Tensor, weights: Tensor, rows: Tensor, columns: Tensor) -> Work:
    dtype = torch.bfloat16 if a.is_cuda else torch.float32
    return lambda: (torch._int_mm(a, weights.T) * rows[:, None]).mul_(columns).to(dtype)


def matmul_fp8(a: Tensor, weights: Tensor, left: Tensor, right: Tensor) -> Work:
    return lambda: torch._scaled_mm(a, weights.T, left, right, out_dtype=torch.bfloat16)


def int4_matmul(a: Tensor, packed: Tensor, scales: Tensor) -> Work:
    group = a.shape[1] // scales.shape[1]
    with_offsets = torch.stack([scales.T, torch.zeros_like(scales.T)], 2).contiguous()
    if a.is_cuda:
        # It wants the higher field of a byte first.
        weights = torch._convert_weight_to_int4pack(packed << 4 | packed >> 4, 8)
        return lambda: torch._weight_int4pack_mm(a, weights, group, with_offsets)
    fields = torch.stack([packed & 15, packed >> 4], 2).flatten(1).int()
    weights = torch._convert_weight_to_int4pack_for_cpu(fields, 1)
    return lambda: torch._weight_int4pack_mm_for_cpu(a, weights, group, with_offsets)


int4_matvec = int4_matmul


def grouped_matmul(a: Tensor, weights: Tensor, starts: Tensor) -> Work:
    ends = starts[1:].int()
    return lambda: torch._grouped_mm(a, weights.mT, ends)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Work:
    return lambda: causal(q, k, v)


def attention_backward(q: Tensor, k: Tensor, v: Tensor, d_out: Tensor) -> Work:
    inputs = [x.requires_grad_() for x in (q, k, v)]
    out = causal(*inputs)
    return lambda: torch.autograd.grad(out, inputs, d_out, retain_graph=True)


def attention_sequences(q: Tensor, k: Tensor, v: Tensor, starts: Tensor) -> Work:
    """One call for each sequence, with their lengths known to the host."""
    each = [[x[:, :, start:end] for x in (q, k, v)] for start, end in pairwise(starts.tolist())]
    return lambda: torch.cat([causal(*sequence) for sequence in each], 2)


def decode(q: Tensor, k: Tensor, v: Tensor) -> Work:
    """The queries that share a head go in as its rows, so that the cache is read once."""
    rows = q.unflatten(1, (k.shape[1], -1))
    return lambda: functional.scaled_dot_product_attention(rows, k, v, scale=SCALE)


def decode_paged(pages: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Work:
    """It has no fused form, so it gathers the pages first."""

    def gathered(cache: Tensor) -> Tensor:
        heads_first = cache.transpose(0, 1).index_select(1, pages.flatten())
        return heads_first.view(cache.shape[1], len(q), -1, cache.shape[3]).transpose(0, 1)

    return lambda: decode(q, gathered(k), gathered(v))()


expression = partial(applications.expression, torch)
expression_sum = partial(applications.expression_sum, torch)
ocean = partial(applications.ocean, torch)
quantum = partial(applications.quantum, torch)
