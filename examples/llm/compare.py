"""Checks the `llm` example against `transformers` on the CPU, and races the two.

It needs PyTorch, `transformers` and a release build of the example. It exits with 1 if the results
differ; a missed target of speed or memory is only printed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

CHECKED_TOKENS = 32
TIMED_TOKENS = 64
ROUNDS = 3
TOLERANCE = 1e-4  # Of the largest logit.
LLAMA3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
# Small random models, for what the default one does not have: a class, a type and settings.
VARIANTS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "untied f16": ("llama", "float16", {"head_dim": 24, "num_key_value_heads": 4}),
    "Llama 3's RoPE, f32": (
        "llama",
        "float32",
        {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, **LLAMA3}},
    ),
    "tied Mistral, linear RoPE": (
        "mistral",
        "bfloat16",
        {
            "tie_word_embeddings": True,
            "rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0},
        },
    ),
}


def run_ours(options: argparse.Namespace, model: str, tokens: int, *more: str) -> dict[str, Any]:
    """The example's report, with its peak resident memory."""
    command = [options.llm, "--json", "--model", model, "--tokens", str(tokens), *more]
    environment = os.environ | {"TILE_DEVICE": "cpu"}
    command += ["--", options.prompt]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit("llm failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {**json.loads(output), "peak_bytes": peak}


class Clock:
    """A streamer that notes when the prompt comes, and then each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _tokens: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def run_theirs(model: Any, prompt: list[int], tokens: int, **more: object) -> Any:  # noqa: ANN401
    import torch

    ids = torch.tensor([prompt])
    greedy = {"do_sample": False, "repetition_penalty": 1.0, "max_new_tokens": tokens}
    return model.generate(ids, attention_mask=torch.ones_like(ids), **greedy, **more)


def compare(options: argparse.Namespace, name: str, model: str) -> None:
    """With `transformers` in f32, which holds the saved weights exactly."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    with tempfile.NamedTemporaryFile() as file:
        ours = run_ours(options, model, CHECKED_TOKENS, "--logits", file.name)
        logits = torch.frombuffer(bytearray(file.read()), dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(model)
    if tokenizer.chat_template:
        turn = [{"role": "user", "content": options.prompt}]
        prompt = tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
    else:
        prompt = tokenizer(options.prompt)["input_ids"]
    exact = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    theirs = run_theirs(
        exact, prompt, CHECKED_TOKENS, output_logits=True, return_dict_in_generate=True
    )
    tokens = theirs.sequences[0, len(prompt) :].tolist()
    for what, expected in [("prompt", prompt), ("tokens", tokens)]:
        if ours[what] != expected:
            sys.exit(f"{name}: our {what}: {ours[what]}\ntheirs: {expected}")
    expected = torch.cat(theirs.logits).flatten()
    error = float((logits - expected).abs().max() / expected.abs().max())
    if not error <= TOLERANCE:
        sys.exit(f"{name}: the logits differ by {error:.1e} of the largest")
    print(f"{name}: the same {len(tokens)} tokens, and logits within {error:.1e} of the largest")


def compare_variants(options: argparse.Namespace) -> None:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    sizes = {"hidden_size": 72, "intermediate_size": 100, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": len(tokenizer)}
    for name, (kind, dtype, settings) in VARIANTS.items():
        torch.manual_seed(0)
        config = AutoConfig.for_model(kind, initializer_range=0.2, **sizes | settings)
        model = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder, max_shard_size="100KB")
            tokenizer.save_pretrained(folder)
            compare(options, f"{name}, sharded", folder)


def race(options: argparse.Namespace) -> None:
    """Each side's best round, with weights of the type that they were saved in."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(options.model, dtype="auto")
    rounds = []
    for _ in range(ROUNDS):
        ours, clock = run_ours(options, options.model, TIMED_TOKENS), Clock()
        count = len(ours["tokens"])
        if count < 2:
            sys.exit("the answer is too short to time: choose another prompt")
        run_theirs(model, ours["prompt"], count, min_new_tokens=count, streamer=clock)
        both = [ours["seconds"], [at - clock.times[0] for at in clock.times[1:]]]
        rounds.append([(times[0], (times[-1] - times[0]) / (count - 1)) for times in both])
    for at, (what, target) in enumerate(
        [("the first token", ""), ("each later one", " (target 2)")]
    ):
        our, their = (min(each[side][at] for each in rounds) for side in (0, 1))
        times = f"{1e3 * our:.1f} ms, and transformers {1e3 * their:.1f} ms in {model.dtype}"
        print(f"{what}: {times}: {their / our:.2f} times as fast{target}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="Tell me a long story about a lighthouse.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    built = Path(__file__).resolve().parents[2] / "target/release/examples/llm"
    parser.add_argument("--llm", type=Path, default=built, help="the example's binary")
    options = parser.parse_args()
    if not options.llm.exists():
        sys.exit(f"there is no {options.llm}: run `cargo build --release --example llm`")

    # A child's peak starts at its parent's, so this comes before PyTorch is imported.
    ours = run_ours(options, options.model, TIMED_TOKENS)
    peak, weights, cache = (ours[f"{what}_bytes"] / 1e6 for what in ["peak", "weight", "cache"])
    sizes = f"{peak:.0f} MB at most, for weights of {weights:.0f} MB and a cache of {cache:.0f} MB"
    print(f"memory: {sizes}: {(peak - cache) / weights:.2f} times the weights (target 1.2)")

    from transformers.utils import logging

    logging.disable_progress_bar()
    compare(options, options.model, options.model)
    compare_variants(options)
    race(options)


if __name__ == "__main__":
    main()
