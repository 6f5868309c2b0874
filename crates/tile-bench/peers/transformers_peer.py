"""Greedy decoding by `transformers`, with random weights. src/bench/decoding.rs gives the sizes.

On a GPU each step is one call of a function from `torch.compile` with CUDA graphs, on a static
cache. That leaves out the host's work in `generate`. On the CPU it is the same step, uncompiled.
"""

import time
from itertools import pairwise

import torch
import transformers
from protocol import EPSILON, Case, Request, answer
from torch import Tensor
from torch_peer import open_device


@torch.no_grad()
def token_times(request: Request, case: Case) -> list[float]:
    vocabulary, hidden, inner, layers, heads, key_heads, depth, read, written = case["shapes"][0]
    config = transformers.LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=hidden,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        head_dim=depth,
        rms_norm_eps=EPSILON,
        tie_word_embeddings=True,
    )
    device, dtype = request["device"], getattr(torch, request["dtype"])
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).to(device).eval()
    cache = transformers.StaticCache(config=config, max_cache_len=read + written)

    def step(tokens: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits = model(tokens, position_ids=positions, past_key_values=cache).logits[:, -1:]
        return logits.argmax(2), positions[:, -1:] + 1, logits

    compiled = torch.compile(step, mode="reduce-overhead", disable=device == "cpu")
    prompt = torch.arange(read, device=device)[None]
    # The first answer compiles, and the second warms the device.
    for _ in range(3):
        cache.reset()
        token, position, logits = step(prompt, prompt)
        tokens, arrivals = [token.item()], [time.perf_counter()]
        for _ in range(written - 1):
            token, position, logits = compiled(token.clone(), position.clone())
            tokens.append(token.item())
            arrivals.append(time.perf_counter())

    whole = torch.tensor([[*range(read), *tokens[:-1]]], device=device)
    expected = model(whole, use_cache=False).logits[:, -1:]
    if not (logits - expected).norm() <= 0.1 * expected.norm():
        raise ValueError("the last logits differ from those with no cache")
    return [after - before for before, after in pairwise(arrivals)]


def run(request: Request) -> None:
    open_device(request["device"])
    torch.manual_seed(0)
    version = f"transformers {transformers.__version__}, PyTorch {torch.__version__}"
    for case in request["cases"]:
        answer(request, case, token_times(request, case), version=version)
