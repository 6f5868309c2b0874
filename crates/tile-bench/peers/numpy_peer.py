"""NumPy. Each function takes the inputs and then the output; in float64 it is its own reference."""

from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from protocol import EPSILON, Request, answer, check, host_times

Array: TypeAlias = NDArray[np.floating]


def copy(x: Array, y: Array) -> None:
    np.copyto(y, x)


def softmax(x: Array, y: Array) -> None:
    np.subtract(x, x.max(axis=1, keepdims=True), out=y)
    np.exp(y, out=y)
    y /= y.sum(axis=1, keepdims=True)


def layer_norm(x: Array, weight: Array, bias: Array, y: Array) -> None:
    np.subtract(x, x.mean(axis=1, keepdims=True), out=y)
    y /= np.sqrt(np.einsum("ij,ij->i", y, y) / x.shape[1] + EPSILON)[:, None]
    y *= weight
    y += bias


def transpose(x: Array, y: Array) -> None:
    np.copyto(y, x.T)


vector_add = np.add
matmul = np.matmul


def run(request: Request) -> None:
    function, dtype = globals()[request["function"]], request["dtype"]
    generator = np.random.default_rng(0)
    for case in request["cases"]:
        *shapes, output_shape = case["shapes"]
        inputs = [generator.uniform(-1, 1, shape).astype(dtype) for shape in shapes]
        output, expected = np.full(output_shape, np.nan, dtype), np.empty(output_shape)
        function(*(x.astype(np.float64) for x in inputs), expected)
        work = partial(function, *inputs, output)
        work()
        check(output, expected, case["tolerance"])
        samples = host_times(request["method"], case, work)
        answer(request, case, samples, version=f"NumPy {np.__version__}")
