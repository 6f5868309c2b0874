"""Triton on Hopper, at the best of our tiles and of its own warps, stages and ways to load.

Every candidate gets a brief timing, and the best is then checked and timed as any peer is.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import torch
import torch_peer
import triton
import triton_kernels
import triton_launches
from protocol import SCALE, Request, answer
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

Candidates = Iterator[tuple[str, Callable[[], object]]]


def schedules(
    label: str, launch: Callable[..., object], area: int, stages: list[int]
) -> Candidates:
    """The warps are those that suit an accumulator of this area."""
    warps = [4] * (area <= 128 * 128) + [8] * (area >= 128 * 128)
    for w, s in product(warps, stages):
        yield f"{label} w{w} s{s}", partial(launch, num_warps=w, num_stages=s)


def matmul(tensors: list[Tensor], label: str, tile: list[int]) -> Candidates:
    (m, k), (_, n), (bm, bn, bk) = tensors[0].shape, tensors[1].shape, tile
    grid, rest = triton_launches.matmul([list(x.shape) for x in tensors], tile)
    plain = partial(triton_kernels.matmul[grid], *tensors, *rest)
    yield from schedules(label, plain, bm * bn, [3, 4])
    if all(x.stride(0) * x.element_size() % 16 == 0 for x in tensors):
        maps = map(TensorDescriptor.from_tensor, tensors, ([bm, bk], [bk, bn], [bm, bn]))
        blocks = torch.cuda.get_device_properties(tensors[0].device).multi_processor_count
        kernel = triton_kernels.matmul_tma[(min(blocks, grid[0]),)]
        persistent = partial(kernel, *maps, m, n, k, *tile, blocks)
        yield from schedules(f"{label} tma", persistent, bm * bn, [3, 4])


def attention(
    tensors: list[Tensor], label: str, tile: list[int], causal: bool = False
) -> Candidates:
    (heads, length, depth), (bq, bk) = tensors[0].shape, tile
    boxes = [[rows, depth] for rows in (bq, bk, bk, bq)]
    maps = map(TensorDescriptor.from_tensor, (x.view(-1, depth) for x in tensors), boxes)
    kernel = triton_kernels.attention[length // bq, heads]
    launch = partial(kernel, *maps, length, SCALE, bq, bk, depth, causal)
    return schedules(label, launch, bq * 128, [2, 3, 4])


causal_attention = partial(attention, causal=True)


def brief_time(work: Callable[[], object]) -> float:
    try:
        return float(triton.testing.do_bench(work, warmup=2, rep=10, return_mode="median"))
    except triton.OutOfResources:
        return float("inf")


def run(request: Request) -> None:
    candidates = globals()[request["function"]]
    for case, tensors, expected in torch_peer.problems(request):
        each = (candidates(tensors, label, tiling["tile"]) for label, tiling in request["tilings"])
        label, work = min((one for some in each for one in some), key=lambda it: brief_time(it[1]))
        samples = torch_peer.check_and_time(request["method"], case, tensors[-1], expected, work)
        answer(request, case, samples, version=f"Triton {triton.__version__}", tiling=label)
