"""`torch.compile` of softmax and layer norm, specialised to each shape."""

from functools import partial

import torch
import torch_peer
from protocol import Request, answer
from torch import Tensor


def softmax(x: Tensor, _y: Tensor) -> Tensor:
    # With `out=`, it could add a copy.
    return torch.softmax(x, 1)


layer_norm = torch_peer.layer_norm


def run(request: Request) -> None:
    function = torch.compile(globals()[request["function"]], dynamic=False, fullgraph=True)
    for case, tensors, expected in torch_peer.problems(request):
        work = partial(function, *tensors)
        samples = torch_peer.check_and_time(request["method"], case, tensors[-1], expected, work)
        answer(request, case, samples, version=f"PyTorch {torch.__version__}")
