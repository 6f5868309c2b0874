"""NumPy or PyTorch, as its argument says, for the workloads of src/cpu.

It answers each line of JSON with another. A line with files sets a workload up, and checks that
the peer agrees with our result, which is the last file. Any other asks for a turn at timing it.
Each function takes the inputs and a place for the result, and returns the result.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import applications
import numpy as np
from protocol import EPSILON

Functions = dict[str, Callable[..., Any]]

# These use each library's own random numbers, so only the mean square can agree.
RANDOM = {"dropout", "normal"}
# PyTorch is quicker at these in float32 on a CPU, and the conversion is not timed.
WIDENED = {"attention", "matmul_f16"}
# Their `int32` inputs are indices, which both libraries want as `int64`.
INDEXED = {"cross_entropy", "rope", "gather", "scatter", "embedding", "histogram"}


def shared(xp: Any) -> Functions:  # noqa: ANN401
    def scatter(indices: Any, y: Any) -> Any:  # noqa: ANN401
        y[indices] = indices
        return y

    return {
        "add": lambda a, b, y: xp.add(a, b, out=y),
        "add_sliced": lambda a, b, y: xp.add(a, b[:, 3:], out=y),
        "add_transposed": lambda a, b, y: xp.add(a, b.T, out=y),
        "exp": lambda x, y: xp.exp(x, out=y),
        "sin": lambda x, y: xp.sin(x, out=y),
        "xorshift": lambda x, y: xp.bitwise_xor(x, x >> 7, out=y),
        "tanh": lambda x, y: xp.tanh(x, out=y),
        "power": lambda x, y: xp.pow(x + 2, x, out=y),
        "remainder": lambda x, y: xp.fmod(x, 0.013, out=y),
        "divide": lambda x, y: xp.floor_divide(x, 1001, out=y),
        "sum_rows": lambda x, _: x.sum(1),
        "sum_columns": lambda x, _: x.sum(0),
        "argmax": lambda x, _: x.argmax(1),
        "prefix_sum": lambda x, y: xp.cumsum(x, 1, out=y),
        "scatter": scatter,
        "histogram": lambda keys, y: xp.bincount(keys, minlength=len(y)),
        "fft": lambda x, _: xp.fft.fft(x),
        "matmul_transposed": lambda a, b, y: xp.matmul(a, b.T, out=y),
        **dict.fromkeys(
            ["matmul_f32", "matmul_f64", "matvec"], lambda a, b, y: xp.matmul(a, b, out=y)
        ),
    }


def numpy_functions() -> Functions:
    generator = np.random.default_rng(0)

    def assign(x: Any, y: Any) -> Any:  # noqa: ANN401
        y[...] = x
        return y

    return {
        **shared(np),
        "transpose": lambda x, y: assign(x.T, y),
        "narrow": assign,
        "count_ones": lambda x, _: np.bitwise_count(x),
        "normalise": lambda x, y: np.divide(x, np.sqrt(np.einsum("ij,ij->i", x, x))[:, None], y),
        "cummax": lambda x, y: np.maximum.accumulate(x, 1, out=y),
        "sort": lambda x, _: np.sort(x),
        "top_k": lambda x, _: np.sort(np.partition(x, -8)[:, -8:])[:, ::-1],
        "gather": lambda table, indices, y: table.take(indices, out=y, mode="clip"),
        "embedding": lambda table, indices, y: table.take(indices, 0, y, "clip"),
        "normal": lambda y: generator.standard_normal(dtype=np.float32, out=y),
    }


def torch_functions() -> Functions:
    import torch
    from torch import Tensor
    from torch.nn import functional

    def rope(x: Tensor, positions: Tensor, turns: Tensor, _: Tensor) -> Tensor:
        turn, (re, im) = turns[positions, None], x.float().chunk(2, 2)
        cos, sin = turn.real.contiguous(), turn.imag.contiguous()
        return torch.cat([re * cos - im * sin, re * sin + im * cos], 2).half()

    def stencil(x: Tensor, y: Tensor) -> Tensor:
        torch.add(x[1:-1, :-2], x[1:-1, 2:], out=y)
        return y.add_(x[:-2, 1:-1]).add_(x[2:, 1:-1]).sub_(x[1:-1, 1:-1], alpha=4)

    def attention(q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)

    return {
        **shared(torch),
        "gelu": lambda x, _: functional.gelu(x, approximate="tanh"),
        "softmax": lambda x, y: torch.softmax(x, 1, out=y),
        "layer_norm": lambda x, w, b, _: functional.layer_norm(x, w.shape, w, b, EPSILON),
        "bias_gelu": lambda x, bias, _: functional.gelu(x + bias),
        "swiglu": lambda gate, up, y: torch.mul(functional.silu(gate), up, out=y),
        "rms_norm": lambda x, r, w, _: functional.rms_norm(x + r, w.shape, w, EPSILON),
        "cross_entropy": lambda x, labels, _: functional.cross_entropy(x, labels, reduction="none"),
        "rope": rope,
        "dropout": lambda x, _: functional.dropout(x, 0.1),
        "stencil": stencil,
        "attention": attention,
        "matmul_f16": lambda a, b, y: torch.mm(a, b, out=y),
        "matmul_bf16": lambda a, b, y: torch.mm(a, b, out=y),
        "matmul_i8": lambda a, b, y: torch._int_mm(a, b, out=y),
        "transpose": lambda x, y: y.copy_(x.T),
        "narrow": lambda x, y: y.copy_(x),
        "quantise": lambda x, y: y.copy_(x.to(torch.float8_e4m3fn)),
        "normalise": lambda x, y: functional.normalize(x, out=y),
        "leaky_relu": lambda x, _: functional.leaky_relu(x),
        "cummax": lambda x, _: x.cummax(1).values,
        "sort": lambda x, _: x.sort().values,
        "top_k": lambda x, _: x.topk(8).values,
        "gather": lambda table, indices, y: torch.index_select(table, 0, indices, out=y),
        "embedding": lambda table, indices, y: torch.index_select(table, 0, indices, out=y),
        "normal": lambda y: y.normal_(),
    }


def load(file: dict[str, Any], function: str, peer: str) -> Any:  # noqa: ANN401
    dtype = file["dtype"]
    array = np.fromfile(file["path"], "int16" if dtype == "bfloat16" else dtype)
    array = array.reshape(file["shape"])
    if function in WIDENED:
        array = array.astype(np.float32)
    if function in INDEXED and dtype == "int32":
        array = array.astype(np.int64)
    if peer == "NumPy":
        return array
    import torch

    tensor = torch.from_numpy(array).clone()
    return tensor.view(torch.bfloat16) if dtype == "bfloat16" else tensor


def check(function: str, theirs: Any, ours: Any, dtype: str) -> None:  # noqa: ANN401
    theirs, ours = (
        x.float() if "16" in str(x.dtype) and hasattr(x, "float") else x for x in (theirs, ours)
    )
    theirs, ours = (np.asarray(x).ravel() for x in (theirs, ours))
    tolerance = {"float16": 4e-3, "bfloat16": 2e-2, "int32": 0, "int64": 0}.get(dtype, 1e-4)
    if function in RANDOM:
        theirs, ours, tolerance = np.mean(theirs**2), np.mean(ours**2), 0.03
    if not np.max(abs(theirs - ours)) <= tolerance * np.max(abs(ours)):
        raise ValueError(f"the results of {function} disagree")


def set_up_application(function: str, files: list[dict[str, Any]]) -> Callable[[], object]:
    """NumPy's work, once it is known to be ours. Only our outputs have a tolerance."""
    inputs = [load(file, function, "NumPy") for file in files if file["tolerance"] is None]
    work: applications.Work = getattr(applications, function)(np, *inputs)
    for theirs, file in zip(work(), files[len(inputs) :], strict=True):
        ours = load(file, function, "NumPy").ravel()
        if not np.max(abs(theirs.ravel() - ours)) <= file["tolerance"] * np.max(abs(ours)):
            raise ValueError(f"the results of {function} disagree")
    return work


def turn(work: Callable[[], object], request: dict[str, Any]) -> float:
    clock = time.thread_time if request["alone"] else time.perf_counter
    best, spent, batch = float("inf"), 0.0, 1
    while spent < request["turn"]:
        start = clock()
        for _ in range(batch):
            work()
        seconds = clock() - start
        best, spent = min(best, seconds / batch), spent + seconds
        batch *= 2 if seconds < request["sample"] else 1
    return best


def main() -> None:
    peer = sys.argv[1]
    functions = numpy_functions() if peer == "NumPy" else torch_functions()
    print(json.dumps(sys.modules["numpy" if peer == "NumPy" else "torch"].__version__), flush=True)
    work: Callable[[], object] = tuple
    for request in map(json.loads, sys.stdin):
        answer: bool | float
        if "files" not in request:
            answer = turn(work, request)
        elif answer := peer == "PyTorch" and "/" in request["function"]:
            from ops_peer import set_up

            work = set_up(request["function"].partition("/")[2], request["files"], "cpu")
        elif answer := request["function"].startswith("applications/"):
            work = set_up_application(request["function"].partition("/")[2], request["files"])
        elif answer := (function := request["function"]) in functions:
            *inputs, ours = (load(file, function, peer) for file in request["files"])
            work = partial(functions[function], *inputs, ours * 0)
            check(function, work(), ours, request["files"][-1]["dtype"])
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
