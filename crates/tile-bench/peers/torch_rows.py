"""PyTorch's eager equivalent of each op in src/ops/rows.rs, in the form that torch_ops.py gives.

A gradient is timed alone, with whatever the forward pass saved for it.
"""

from collections.abc import Callable

import torch
from protocol import EPSILON
from torch import Tensor
from torch.nn import functional
from torch_ops import Work

DROPPED = 0.1
ROPE_BASE = 1e4
TOP_K = 50
TOP_P = 0.9


def gradients(forward: Callable[..., Work], inputs: list[Tensor], slope: Tensor) -> Work:
    out = forward(*(x.requires_grad_() for x in inputs))()
    return lambda: torch.autograd.grad(out, inputs, slope, retain_graph=True)


def with_residual(backward: Work, dx: Tensor) -> Work:
    """The first gradient is added to the one that came along the residual."""

    def work() -> tuple[Tensor, ...]:
        first, *rest = backward()
        return (dx.add_(first), *rest)

    return work


def softmax(x: Tensor) -> Work:
    return lambda: torch.softmax(x, 1)


def softmax_backward(x: Tensor, dy: Tensor) -> Work:
    return gradients(softmax, [x], dy)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Work:
    return lambda: functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def layer_norm_backward(x: Tensor, weight: Tensor, dy: Tensor) -> Work:
    return gradients(layer_norm, [x, weight, torch.zeros_like(weight)], dy)


def rms_norm(x: Tensor, weight: Tensor) -> Work:
    return lambda: functional.rms_norm(x, weight.shape, weight, EPSILON)


def rms_norm_backward(x: Tensor, weight: Tensor, dy: Tensor) -> Work:
    return gradients(rms_norm, [x, weight], dy)


def add_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor) -> Work:
    norm = layer_norm(residual, weight, bias)
    return lambda: (residual.add_(x), norm())


def add_layer_norm_backward(x: Tensor, weight: Tensor, dy: Tensor, dx: Tensor) -> Work:
    return with_residual(layer_norm_backward(x, weight, dy), dx)


def add_rms_norm(x: Tensor, weight: Tensor, residual: Tensor) -> Work:
    norm = rms_norm(residual, weight)
    return lambda: (residual.add_(x), norm())


def add_rms_norm_backward(x: Tensor, weight: Tensor, dy: Tensor, dx: Tensor) -> Work:
    return with_residual(rms_norm_backward(x, weight, dy), dx)


def cross_entropy(logits: Tensor, labels: Tensor) -> Work:
    return lambda: functional.cross_entropy(logits, labels, reduction="none")


def cross_entropy_backward(logits: Tensor, labels: Tensor, dloss: Tensor) -> Work:
    return gradients(lambda x: cross_entropy(x, labels), [logits], dloss)


def gelu(x: Tensor) -> Work:
    return lambda: functional.gelu(x)


def gelu_backward(x: Tensor, dy: Tensor) -> Work:
    return gradients(gelu, [x], dy)


def swiglu(x: Tensor, up: Tensor) -> Work:
    return lambda: functional.silu(x) * up


def swiglu_backward(x: Tensor, up: Tensor, dy: Tensor) -> Work:
    return gradients(swiglu, [x, up], dy)


def dropout(x: Tensor) -> Work:
    return lambda: functional.dropout(x, DROPPED)


def rope(x: Tensor, positions: Tensor) -> Work:
    """As `transformers` does it, with the sines and cosines of these positions made beforehand."""
    half = x.shape[2] // 2
    frequencies = ROPE_BASE ** (-torch.arange(half, dtype=torch.float64, device=x.device) / half)
    angles = positions[:, None, None] * frequencies.repeat(2)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    return lambda: x * cos + torch.cat([-x[..., half:], x[..., :half]], 2) * sin


def rope_backward(dy: Tensor, positions: Tensor) -> Work:
    return gradients(lambda x: rope(x, positions), [torch.zeros_like(dy)], dy)


def embedding(table: Tensor, ids: Tensor) -> Work:
    return lambda: functional.embedding(ids, table)


def embedding_backward(ids: Tensor, dy: Tensor, dtable: Tensor) -> Work:
    return lambda: dtable.index_add_(0, ids, dy)


def argmax(logits: Tensor) -> Work:
    return lambda: logits.argmax(1)


def nucleus(descending: Tensor) -> Tensor:
    """The probabilities that top-p keeps."""
    shares = descending.softmax(1)
    return shares.masked_fill(shares.cumsum(1) - shares >= TOP_P, 0)


def draw(descending: Tensor, tokens: Tensor) -> Tensor:
    return tokens.gather(1, torch.multinomial(nucleus(descending), 1))


def sample_top_k(logits: Tensor) -> Work:
    return lambda: draw(*logits.topk(TOP_K))


def sample_top_p(logits: Tensor) -> Work:
    return lambda: draw(*logits.sort(descending=True))


def total(x: Tensor) -> Work:
    return lambda: x.sum()


def cumsum(x: Tensor) -> Work:
    return lambda: x.cumsum(1)


def transpose(x: Tensor) -> Work:
    return lambda: x.T.contiguous()


def is_dropped_out(y: Tensor, x: Tensor) -> bool:
    y, kept = y.float(), y != 0
    scaled = torch.allclose(y, kept * x.float() / (1 - DROPPED), rtol=0.02)
    return bool(scaled and abs(1 - kept.float().mean() - DROPPED) < 0.02)


def is_drawn(tokens: Tensor, logits: Tensor, among: int) -> bool:
    descending = logits.topk(among).values
    least = descending.gather(1, nucleus(descending).count_nonzero(1)[:, None] - 1)
    return bool((logits.gather(1, tokens.view(-1, 1)) >= least).all())


# Where the two sides' random numbers differ: whether a result could have come from the input.
IS_POSSIBLE: dict[str, Callable[[Tensor, Tensor], bool]] = {
    "dropout": is_dropped_out,
    "sample_top_k": lambda tokens, logits: is_drawn(tokens, logits, TOP_K),
    "sample_top_p": lambda tokens, logits: is_drawn(tokens, logits, logits.shape[1]),
}
