"""Triton on a GPU, at the same tilings as our kernels."""

import sys
from functools import partial

import torch_peer
import triton
import triton_kernels
import triton_launches
from protocol import Request, answer


def run(request: Request) -> None:
    name, version = request["function"], f"Triton {triton.__version__}"
    for case, tensors, expected in torch_peer.problems(request):
        for label, tiling in request["tilings"]:
            grid, rest = getattr(triton_launches, name)(case["shapes"], tiling["tile"])
            kernel = getattr(triton_kernels, name)[grid]
            work = partial(kernel, *tensors, *rest, **triton_launches.options(tiling))
            try:
                method, output = request["method"], tensors[-1]
                samples = torch_peer.check_and_time(method, case, output, expected, work)
            except triton.OutOfResources as error:
                print(f"tiling [{label}] does not fit: {error}", file=sys.stderr)
            else:
                answer(request, case, samples, version=version, tiling=label)
