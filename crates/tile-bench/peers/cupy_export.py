"""Launches an exported kernel from CuPy, knowing only its PTX and its description.

Its argument is the stem of the export of `vector_add`. `launch` serves any kernel that has no
tensor maps, no persistent blocks and no compound elements.
"""

import json
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from protocol import missing

try:
    import cupy
    import numpy
except ModuleNotFoundError as error:
    missing(str(error))


def require(what: str, values: Sequence[int], bounds: list[dict[str, int]]) -> None:
    for value, bound in zip(values, bounds, strict=True):
        if not bound["min"] <= value <= bound["max"] or value % bound["multiple_of"]:
            raise ValueError(f"{what} has {value}, outside {bound}")


def launch(stem: str, arguments: list[Any], grid: tuple[int, int, int]) -> None:
    """Takes CuPy arrays and NumPy scalars of the kernel's own types."""
    about = json.loads(Path(f"{stem}.json").read_text())
    if (about["format"], about["version"]) != ("tile-kernel", 1):
        raise ValueError("this is not a description of version 1")
    if about["tensor_maps"] or "persistent" in about["features"]:
        raise ValueError("this launcher has no tensor maps or persistent blocks")
    require("the grid", grid, about["grid"])
    require("the grid", [math.prod(grid)], [about["blocks"]])

    def strides(array: Any) -> list[int]:  # noqa: ANN401
        return [stride // array.itemsize for stride in array.strides]

    for given, wanted in zip(arguments, about["arguments"], strict=True):
        if wanted["kind"] != "scalar":
            if given.data.ptr % wanted["alignment"]:
                raise ValueError(f"{wanted['name']} is not aligned")
            require(f"the shape of {wanted['name']}", given.shape, wanted["extents"])
            require(f"the strides of {wanted['name']}", strides(given), wanted["strides"])
            for extent, other in zip(given.shape, wanted["equal_extents"], strict=True):
                if other and arguments[other["argument"]].shape[other["axis"]] != extent:
                    raise ValueError(f"the shape of {wanted['name']} does not match another's")

    def value(parameter: dict[str, Any]) -> object:
        given, axis = arguments[parameter["argument"] or 0], parameter["axis"]
        sources: dict[str, Callable[[], int]] = {
            "address": lambda: given.data.ptr,
            "extent": lambda: given.shape[axis],
            "stride": lambda: strides(given)[axis],
            "scalar": lambda: int.from_bytes(given.tobytes(), "little"),
            "grid": lambda: grid[axis],
        }
        whole = sources[parameter["source"]]()
        return numpy.dtype(f"u{parameter['bytes']}").type(whole % 256 ** parameter["bytes"])

    kernel = cupy.RawModule(path=f"{stem}.ptx").get_function(about["entry"])
    if about["shared_bytes"] > 48 * 1024:
        kernel.max_dynamic_shared_size_bytes = about["shared_bytes"]
    blocks, parameters = (math.prod(grid), about["cluster"][1]), map(value, about["parameters"])
    kernel(blocks, (about["threads"],), tuple(parameters), shared_mem=about["shared_bytes"])


def main() -> None:
    if not cupy.is_available():
        missing("CuPy sees no GPU")
    length = 5003
    a = numpy.arange(length, dtype=numpy.float32)
    tensors = [cupy.asarray(host) for host in (a, 2 * a, 0 * a)]
    launch(sys.argv[1], tensors, (math.ceil(length / 1024), 1, 1))
    if not (tensors[2].get() == 3 * a).all():
        raise ValueError("the sums are wrong")


if __name__ == "__main__":
    main()
