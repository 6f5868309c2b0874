"""What tile-bench asks of a peer, how a peer is timed, and how it answers.

The method is that of src/bench/timing.rs, and its numbers come with the request.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn, TypedDict

EPSILON = 1e-5
SCALE = 0.5  # Of attention's scores.


class Method(TypedDict):
    warm_seconds: float
    seconds: float
    samples: int
    flush_bytes: int
    batch: int


class Tiling(TypedDict):
    tile: list[int]
    warps: int | None
    stages: int | None


class Tolerance(TypedDict):
    absolute: float
    relative: float


class Case(TypedDict):
    size: str
    shapes: list[list[int]]  # The inputs, and then the output.
    tolerance: Tolerance
    on_host: bool  # Whether to time the host's side of a launch.


class Request(TypedDict):
    peer: str
    function: str
    dtype: str
    device: str
    method: Method
    tilings: list[tuple[str, Tiling]]
    cases: list[Case]


def missing(reason: str) -> NoReturn:
    print(reason, file=sys.stderr)
    sys.exit(77)


def check(got: Any, expected: Any, tolerance: Tolerance) -> None:  # noqa: ANN401
    """Takes arrays or tensors. NaN never passes."""
    close = abs(got - expected) <= tolerance["absolute"] + tolerance["relative"] * abs(expected)
    if not close.all():
        raise ValueError(f"{int((~close).sum())} elements are wrong")


def repeat(method: Method, sample: Callable[[], float]) -> list[float]:
    def take(seconds: float, least: int) -> list[float]:
        start, samples = time.perf_counter(), list[float]()
        while len(samples) < least or time.perf_counter() - start < seconds:
            samples.append(sample())
        return samples

    take(method["warm_seconds"], 0)
    return take(method["seconds"], method["samples"])


def host_times(
    method: Method, case: Case, work: Callable[[], object], wait: Callable[[], None] = lambda: None
) -> list[float]:
    return wall_times(method, work, method["batch"] if case["on_host"] else 1, wait)


def wall_times(
    method: Method,
    work: Callable[[], object],
    batch: int = 1,
    wait: Callable[[], None] = lambda: None,
) -> list[float]:
    def sample() -> float:
        wait()
        start = time.perf_counter()
        for _ in range(batch):
            work()
        return (time.perf_counter() - start) / batch

    return repeat(method, sample)


def measurement(size: str, by: str, samples: list[float], **more: str) -> str:
    low, median, high = (sorted(samples)[len(samples) * which // 4] for which in (1, 2, 3))
    times = {"seconds": median, "spread": (high - low) / median}
    return json.dumps({"size": size, "by": by, **times, **more})


def answer(request: Request, case: Case, samples: list[float], **more: str) -> None:
    print(measurement(case["size"], request["peer"], samples, **more), flush=True)
