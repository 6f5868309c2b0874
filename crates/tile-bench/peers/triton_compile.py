"""Triton's time from source to PTX, or on to machine code. It needs no GPU."""

from collections.abc import Callable
from functools import partial

import triton
import triton_kernels
import triton_launches
from protocol import Request, Tiling, answer
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton_launches import Shapes


def specialise(
    kernel: triton.JITFunction, types: list[str], constants: list[float], aligned: list[int]
) -> ASTSource:
    """`aligned` lists the arguments that a launch would find to be multiples of 16."""
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    values = dict(zip(kernel.arg_names[len(types) :], constants, strict=True))
    return ASTSource(
        kernel, signature, values, {(at,): [["tt.divisibility", 16]] for at in aligned}
    )


def matmul(pointer: str, shapes: Shapes, tile: list[int]) -> ASTSource:
    _, rest = triton_launches.matmul(shapes, tile)
    aligned = [0, 1, 2] + [3 + at for at, extent in enumerate(rest[:3]) if extent % 16 == 0]
    return specialise(triton_kernels.matmul, [pointer] * 3 + ["i32"] * 3, rest[3:], aligned)


def attention(shapes: Shapes, tile: list[int]) -> ASTSource:
    (bq, bk), depth = tile, shapes[0][2]
    maps = [f"tensordesc<fp16[{rows},{depth}]>" for rows in (bq, bk, bk, bq)]
    return specialise(triton_kernels.attention, [*maps, "i32", "fp32"], [*tile, depth, True], [4])


# Each with its compute capability.
SOURCES: dict[str, tuple[Callable[[Shapes, list[int]], ASTSource], int]] = {
    "compile_ampere_matmul": (partial(matmul, "*fp16"), 80),
    "compile_matmul": (partial(matmul, "*bf16"), 90),
    "compile_attention": (attention, 90),
}


def compile_cold(
    source: ASTSource, capability: int, tiling: Tiling, assembles: bool
) -> tuple[float, str]:
    """The seconds that its stages took, with or without ptxas, and the PTX."""
    seconds = []

    def listen(*, times: triton.knobs.CompileTimes, **_rest: object) -> None:
        stages = (
            micros for stage, micros in times.lowering_stages if assembles or stage != "cubin"
        )
        seconds.append((times.ir_initialization + sum(stages)) / 1e6)

    triton.knobs.compilation.listener = listen
    triton.knobs.compilation.always_compile = True
    target = GPUTarget("cuda", capability, 32)
    kernel = triton.compile(source, target, triton_launches.options(tiling))
    return seconds[0], kernel.asm["ptx"]


def run(request: Request) -> None:
    [(label, tiling)], (source_of, capability) = request["tilings"], SOURCES[request["function"]]
    for case in request["cases"]:
        source, assembles = source_of(case["shapes"], tiling["tile"]), case["size"] == "to_cubin"
        sample = partial(compile_cold, source, capability, tiling, assembles)
        _, ptx = sample()
        samples = [sample()[0] for _ in range(min(request["method"]["samples"], 7))]
        code = {} if assembles else {"ptx": ptx}
        answer(request, case, samples, version=f"Triton {triton.__version__}", tiling=label, **code)
