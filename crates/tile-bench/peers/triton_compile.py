"""Triton's time from source to PTX for the f16 matmul on sm_80. It needs no GPU."""

import triton
import triton_launches
from protocol import Case, Request, Tiling, answer
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton_kernels import matmul


def compile_cold(case: Case, tiling: Tiling) -> tuple[float, str]:
    """The seconds that every stage before ptxas took, and the PTX."""
    seconds = []

    def listen(*, times: triton.knobs.CompileTimes, **_rest: object) -> None:
        stages = sum(micros for stage, micros in times.lowering_stages if stage != "cubin")
        seconds.append((times.ir_initialization + stages) / 1e6)

    triton.knobs.compilation.listener = listen
    triton.knobs.compilation.always_compile = True
    _, rest = triton_launches.matmul(case["shapes"], tiling["tile"])
    types = ["*fp16"] * 3 + ["i32"] * 3 + ["constexpr"] * 4
    constants = dict(zip(matmul.arg_names[6:], rest[3:], strict=True))
    # What a launch would tell it of the addresses and extents.
    aligned = [0, 1, 2] + [3 + at for at, extent in enumerate(rest[:3]) if extent % 16 == 0]
    hints = {(at,): [["tt.divisibility", 16]] for at in aligned}
    source = ASTSource(matmul, dict(zip(matmul.arg_names, types, strict=True)), constants, hints)
    kernel = triton.compile(source, GPUTarget("cuda", 80, 32), triton_launches.options(tiling))
    return seconds[0], kernel.asm["ptx"]


def run(request: Request) -> None:
    [(label, tiling)] = request["tilings"]
    for case in request["cases"]:
        _, ptx = compile_cold(case, tiling)
        samples = [
            compile_cold(case, tiling)[0] for _ in range(min(request["method"]["samples"], 7))
        ]
        answer(
            request, case, samples, version=f"Triton {triton.__version__}", tiling=label, ptx=ptx
        )
