"""Runs one peer on one benchmark. Its argument is a `protocol.Request` in JSON."""

import importlib
import json
import sys

from protocol import Request, missing

MODULES = {
    "NumPy": "numpy_peer",
    "PyTorch": "torch_peer",
    "cuBLAS": "torch_peer",
    "Triton": "triton_peer",
}


def main() -> None:
    request: Request = json.loads(sys.argv[1])
    name = "triton_compile" if request["function"] == "compile" else MODULES[request["peer"]]
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        missing(str(error))
    module.run(request)


if __name__ == "__main__":
    main()
