"""PyTorch's attention, by each of its fused back ends. The report keeps the fastest."""

import sys
from functools import partial

import torch
import torch_peer
from protocol import SCALE, Request, answer
from torch.nn.attention import SDPBackend, sdpa_kernel

BACK_ENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]


def run(request: Request) -> None:
    causal, version = request["function"] == "causal_attention", f"PyTorch {torch.__version__}"
    attend = partial(
        torch.nn.functional.scaled_dot_product_attention, is_causal=causal, scale=SCALE
    )
    for case, (*inputs, output), expected in torch_peer.problems(request):
        # The fused back ends take only batches.
        work, refusals = partial(attend, *(x[None] for x in inputs)), 0
        for back_end in BACK_ENDS:
            try:
                with sdpa_kernel(back_end):
                    method = request["method"]
                    samples = torch_peer.check_and_time(method, case, output, expected, work)
            except RuntimeError as error:
                print(f"{back_end.name} cannot run: {error}", file=sys.stderr)
                refusals += 1
            else:
                answer(request, case, samples, version=version, tiling=back_end.name)
        if refusals == len(BACK_ENDS):
            raise RuntimeError("no fused back end can run")
