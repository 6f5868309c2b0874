"""Shows that the fuzzer finds faults, by planting some in a copy of the project.

    python3 tests/fuzz/plant.py

It prints how many kernels each took. All are built into the one copy, under `target/planted`,
where a variable of the environment switches one on. Arguments are passed to `cargo test`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "target" / "planted"
MOST_KERNELS = 20_000

PASSES = "crates/tile-ir/src/passes"
CODEGEN = "crates/tile-codegen/src"

# For each fault: a file, some of its text with an expression in «», and what replaces that.
FAULTS = {
    "merging ignores stores between two loads": (
        f"{PASSES}/cse.rs",
        "self.merge(op, «self.versions.of(tensor)»)",
        "0 * tensor.index()",
    ),
    "a load of a writable tensor leaves its loop": (
        f"{PASSES}/licm.rs",
        "Effect::Reads(tensor) if «!old[tensor].is_writable()» =>",
        "true",
    ),
    "casts through an unsigned type are merged": (
        f"{PASSES}/simplify/arithmetic.rs",
        "(false, false) => «least <= low» && high <= greatest",
        "true",
    ),
    "a loop's last tile is taken to be whole": (
        f"{PASSES}/propagate/counters.rs",
        "fits(covered).then_some(«1»)",
        "lanes.into()",
    ),
    "a branch passes on the padding of the wrong arm": (
        f"{PASSES}/padding/masks.rs",
        "if «arm == 0» {",
        "arm == 1",
    ),
    "idle lanes of a map write": (
        f"{PASSES}/scalar_elimination/control.rs",
        "let lanes = match «self.active» {",
        "None",
    ),
    "a permuted layout has the inverse order": (
        f"{CODEGEN}/layout/mod.rs",
        "let inverse = «order.inverse()»;",
        "order",
    ),
    "a reshape of odd extents keeps its registers": (
        f"{CODEGEN}/layout/mod.rs",
        "|| «is_binary(self.shape) && is_binary(shape)»",
        "is_binary(self.shape) || is_binary(shape)",
    ),
    "a reversed slice stays in its threads": (
        f"{CODEGEN}/layout/mod.rs",
        "(«taken == 0 || !lanes.reversed») &&",
        "true",
    ),
    "an odd extent has too few registers": (
        f"{CODEGEN}/layout/registers.rs",
        ".filter(|power| «last >> power & 1 == 1»)",
        "false",
    ),
    "panels are swizzled otherwise than by TMA": (
        f"{CODEGEN}/layout/panels.rs",
        "(weight * self.width / «128»)",
        "self.width.max(64) * 2",
    ),
    "no barrier between a read and the next write": (
        f"{CODEGEN}/thread/barriers.rs",
        "(*written || «usage != Use::Read»)",
        "false",
    ),
    "no barrier between one iteration and the next": (
        f"{CODEGEN}/thread/barriers.rs",
        "run(body, buffers, «pending.clone()», rewrite);",
        "Pending::default()",
    ),
    "no barrier for what a branch's first arm did": (
        f"{CODEGEN}/thread/barriers.rs",
        "pending.extend(«after_then»);",
        "Pending::default()",
    ),
    "no barrier between a store and a load of one tensor": (
        f"{CODEGEN}/thread/barriers.rs",
        "one == other && («owner.is_none() || owner != rival»)",
        "owner.is_none() && rival.is_none()",
    ),
    "a buffer is reused while its loop still needs it": (
        f"{CODEGEN}/thread/allocate.rs",
        "if «inst.kind == Kind::Loop» {",
        "false",
    ),
}


def make_copy() -> None:
    """Copies the project's files, and puts a switch round each fault's expression."""
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, COPY / name)
    for fault, (name, marked, wrong) in FAULTS.items():
        before, right, after = re.split("[«»]", marked)
        text = (COPY / name).read_text()
        if text.count(before + right + after) != 1:
            sys.exit(f"{name} no longer has one place for: {fault}")
        is_on = f'std::env::var("PLANTED").is_ok_and(|fault| fault == "{fault}")'
        switch = f"(if {is_on} {{ {wrong} }} else {{ {right} }})"
        (COPY / name).write_text(text.replace(before + right + after, before + switch + after))


def build() -> str:
    """The path of the copy's fuzzer."""
    command = ["cargo", "test", "--release", "--test=fuzz", "--no-run", "--message-format=json"]
    output = subprocess.check_output([*command, *sys.argv[1:]], cwd=COPY, text=True)
    messages = (json.loads(line) for line in output.splitlines())
    return [str(message["executable"]) for message in messages if message.get("executable")][-1]


def first_failure(fuzzer: str, fault: str, kernels: int) -> tuple[int, str] | None:
    """How many kernels were run up to the first that failed, and what was said of it."""
    settings = {"PLANTED": fault, "TILE_FUZZ_SEED": "0", "TILE_FUZZ_CASES": str(kernels)}
    with subprocess.Popen(
        [fuzzer, "random_kernels", "--nocapture"],
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        for line in process.stdout or []:
            if found := re.search(r"seed (\d+) (on .*)", line):
                process.kill()
                return int(found[1]) + 1, found[2]
    if process.returncode != 0:
        sys.exit(f"the fuzzer ended with status {process.returncode}, given: {fault}")
    return None


def main() -> None:
    make_copy()
    fuzzer, counts = build(), []
    for fault in FAULTS:
        if failure := first_failure(fuzzer, fault, MOST_KERNELS):
            counts.append(failure[0])
            print(f"{failure[0]:6}  {fault}: {failure[1][:120]}", flush=True)
        else:
            print(f"missed  {fault}", flush=True)
    if failure := first_failure(fuzzer, "", max(counts, default=0)):
        sys.exit(f"with no fault, kernel {failure[0]} fails {failure[1]}")
    sys.exit(len(counts) < len(FAULTS))


if __name__ == "__main__":
    main()
