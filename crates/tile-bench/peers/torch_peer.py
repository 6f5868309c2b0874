"""PyTorch in eager mode, and cuBLAS through it.

Each function takes the inputs and then the output, and returns the result. In float64 it is the
reference for itself and for Triton.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from protocol import (
    EPSILON,
    SCALE,
    Case,
    Method,
    Request,
    answer,
    check,
    host_times,
    missing,
    repeat,
)
from torch import Tensor


def copy(x: Tensor, y: Tensor) -> Tensor:
    return y.copy_(x)


def vector_add(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.add(a, b, out=c)


def softmax(x: Tensor, y: Tensor) -> Tensor:
    return torch.softmax(x, 1, out=y)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, _y: Tensor) -> Tensor:
    # It can only allocate its result, which the allocator's cache makes cheap.
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def transpose(x: Tensor, y: Tensor) -> Tensor:
    return y.copy_(x.T)


def matmul(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.mm(a, b, out=c)


def attention(q: Tensor, k: Tensor, v: Tensor, out: Tensor, causal: bool = False) -> Tensor:
    """Only a reference. It takes one head at a time, because it stores the scores."""
    for head in range(len(q)):
        scores = q[head] @ k[head].T * SCALE
        if causal:
            scores.masked_fill_(torch.ones_like(scores, dtype=torch.bool).triu_(1), float("-inf"))
        out[head] = scores.softmax(1) @ v[head]
    return out


causal_attention = partial(attention, causal=True)


def open_device(name: str) -> None:
    if name != "cpu":
        if not torch.cuda.is_available():
            missing("PyTorch sees no GPU")
        torch.cuda.set_device(torch.device(name).index or 0)
        # Sum in f32, as our kernels do.
        products = torch.backends.cuda.matmul
        products.allow_tf32 = False
        products.allow_fp16_reduced_precision_reduction = False
        products.allow_bf16_reduced_precision_reduction = False


def problems(request: Request) -> Iterator[tuple[Case, list[Tensor], Tensor]]:
    """Each case, with its inputs and output, and the right result."""
    device, dtype = request["device"], getattr(torch, request["dtype"])
    open_device(device)
    torch.manual_seed(0)
    for case in request["cases"]:
        tensors = [(torch.rand(shape, device=device) * 2 - 1).to(dtype) for shape in case["shapes"]]
        yield case, tensors, globals()[request["function"]](*(x.double() for x in tensors))


def device_times(method: Method, work: Callable[[], object]) -> list[float]:
    source, target = torch.zeros(2, method["flush_bytes"], dtype=torch.uint8, device="cuda")
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)

    def sample() -> float:
        target.copy_(source)
        start.record()
        work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    return repeat(method, sample)


def check_and_time(
    method: Method, case: Case, output: Tensor, expected: Tensor, work: Callable[[], object]
) -> list[float]:
    output.fill_(float("nan"))
    result = work()
    check((result if isinstance(result, Tensor) else output).double(), expected, case["tolerance"])
    if not output.is_cuda:
        return host_times(method, case, work)
    if case["on_host"]:
        return host_times(method, case, work, torch.cuda.synchronize)
    return device_times(method, work)


def run(request: Request) -> None:
    for case, tensors, expected in problems(request):
        work = partial(globals()[request["function"]], *tensors)
        samples = check_and_time(request["method"], case, tensors[-1], expected, work)
        answer(request, case, samples, version=f"PyTorch {torch.__version__}")
