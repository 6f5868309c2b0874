"""Runs one peer on one benchmark. Its argument is a `protocol.Request` in JSON."""

import importlib
import json
import sys

from protocol import Request, missing

MODULES = {
    "NumPy": "numpy_peer",
    "PyTorch": "torch_peer",
    "cuBLAS": "torch_peer",
    "torch.compile": "torch_compiled",
    "transformers": "transformers_peer",
    "Triton": "triton_peer",
    "tuned Triton": "triton_tuned",
}


def module_for(peer: str, function: str) -> str:
    if function.startswith("compile"):
        return "triton_compile"
    if peer == "PyTorch" and function.endswith("attention"):
        return "torch_attention"
    return MODULES[peer]


def main() -> None:
    request: Request = json.loads(sys.argv[1])
    try:
        module = importlib.import_module(module_for(request["peer"], request["function"]))
    except ModuleNotFoundError as error:
        missing(str(error))
    module.run(request)


if __name__ == "__main__":
    main()
