"""Runs the functions of torch_ops.py and torch_rows.py, and checks that they agree with our ops.

As a program its argument is the device. It answers each line of JSON with a measurement, or with
a string that says why there is none.
"""

import json
import sys
from typing import TypedDict

import torch
import torch_ops
import torch_rows
from protocol import measurement, wall_times
from torch import Tensor
from torch_peer import device_times, open_device


class File(TypedDict):
    path: str
    dtype: str
    shape: list[int]
    tolerance: float | None  # Only an output has one.


def load(file: File, device: str) -> Tensor:
    count, dtype = torch.Size(file["shape"]).numel(), getattr(torch, file["dtype"])
    tensor = torch.from_file(file["path"], False, count, dtype=dtype).view(file["shape"])
    return tensor.to(device, torch.int64 if dtype == torch.uint32 else dtype, copy=True)


def set_up(function: str, files: list[File], device: str) -> torch_ops.Work:
    """The work, once it is known to be ours."""
    inputs = [load(file, device) for file in files if file["tolerance"] is None]
    work: torch_ops.Work = (vars(torch_ops) | vars(torch_rows))[function](*inputs)
    results = work()
    theirs = [results] if isinstance(results, Tensor) else results
    for result, file in zip(theirs, files[len(inputs) :], strict=True):
        ours = load(file, device)
        if is_possible := torch_rows.IS_POSSIBLE.get(function):
            agree = is_possible(result, inputs[0]) and is_possible(ours, inputs[0])
        else:
            ours = ours.double().flatten()
            error = (result.double().flatten() - ours).abs().max()
            agree = error <= file["tolerance"] * ours.abs().max()
        if not agree:
            raise ValueError(f"the results of {function} disagree")
    return work


def main() -> None:
    device, version = sys.argv[1], f"PyTorch {torch.__version__}"
    open_device(device)
    print(json.dumps(torch.__version__), flush=True)
    for request in map(json.loads, sys.stdin):
        try:
            work = set_up(request["function"], request["files"], device)
            samples = (wall_times if device == "cpu" else device_times)(request["method"], work)
        except (RuntimeError, ValueError, AttributeError, TypeError) as error:
            print(json.dumps(str(error)), flush=True)
        else:
            print(measurement(request["function"], "PyTorch", samples, version=version), flush=True)


if __name__ == "__main__":
    main()
