#!/usr/bin/env python3
"""Measure how far Assay and llama.cpp each stray from a model's F32 logits, on the same GGUF files and tokens.

    bench/quality.py f32.gguf Q8_0.gguf Q4_K_M.gguf --text book.txt --peer path/to/llama-perplexity

The text is cut into chunks, and the second half of each is scored. Each engine is compared with its own run of the F32
file. The exit status is 1 when a ratio is over the limit. Needs only Python's standard library.
"""

import argparse
import json
import math
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LIMIT = 1.1
# llama-perplexity keeps its base in 16 bits and drops the least likely tokens, which hides a smaller divergence.
RESOLUTION = 1e-4
# On a busy machine, it can exit before its last lines are printed.
PEER_TRIES = 5


def run(command: list[str | Path]) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{result.stderr[-2000:]}")
    return result


@dataclass(frozen=True)
class Task:
    assay: list[str]
    peer: list[str]
    base: Path
    text: Path
    context: int
    peer_logits: Path

    def ask_assay(self, model: Path, *flags: str | Path) -> dict[str, Any]:
        common = ["--perplexity", str(self.text), "--chunk", str(self.context), "--device=cpu", "--json"]
        return dict(
            json.loads(run([self.assay[0], "bench", model, *common, *self.assay[1:], *flags]).stdout)["perplexity"]
        )

    def ask_peer(self, model: Path, label: str, *flags: str) -> float:
        """The number that llama-perplexity prints after `label`."""
        text = ["-f", str(self.text), "--no-escape", "-c", str(self.context), "-b", str(self.context)]
        for _ in range(PEER_TRIES):
            result = run([*self.peer, "-m", model, *text, "--kl-divergence-base", self.peer_logits, *flags])
            if found := re.search(label + r"\s*(-?[\d.]+)", result.stdout + result.stderr):
                return float(found[1])
        sys.exit(f"llama-perplexity gave no result for {model}:\n{result.stderr[-2000:]}")

    def record_base(self) -> dict[str, Any]:
        """Equal perplexities in F32 show that both engines score the same tokens."""
        theirs = self.ask_peer(self.base, "Final estimate: PPL =", "-ctk", "f32", "-ctv", "f32", "-fa", "off")
        ours = self.ask_assay(self.base)
        if not math.isclose(ours["perplexity"], theirs, rel_tol=2e-3):
            sys.exit(f"In F32 the perplexity is {ours['perplexity']:.3f} in Assay, and {theirs:.3f} in llama.cpp.")
        return {"tokens": ours["tokens"], "perplexity": {"assay": ours["perplexity"], "peer": theirs}}

    def compare(self, model: Path) -> dict[str, Any]:
        ours = self.ask_assay(model, "--base", self.base)["kl_divergence"]
        theirs = self.ask_peer(model, r"Mean\s+KLD:", "--kl-divergence")
        ratio = ours / theirs if theirs >= RESOLUTION else None
        passed = ours <= LIMIT * max(theirs, RESOLUTION)
        return {"file": str(model), "assay": ours, "peer": theirs, "ratio": ratio, "passed": passed}


def table_row(row: dict[str, Any]) -> str:
    peer, ratio = f"under {RESOLUTION}", ""
    if row["ratio"] is not None:
        peer, ratio = f"{row['peer']:.3g}", f"{row['ratio']:.2f}"
    return f"| {Path(row['file']).stem} | {row['assay']:.3g} | {peer} | {ratio} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("base", type=Path, help="the model as an F32 GGUF file")
    parser.add_argument("models", nargs="+", type=Path, metavar="model", help="the same model in another format")
    parser.add_argument("--text", type=Path, required=True, help="a UTF-8 file of two chunks or more")
    parser.add_argument("--peer", required=True, help="a llama-perplexity command")
    parser.add_argument("--assay", default="build/release/assay", help="Assay's program, with any flags of bench")
    parser.add_argument("--ctx", type=int, default=512, help="tokens in a chunk")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        commands = shlex.split(options.assay), shlex.split(options.peer)
        task = Task(*commands, options.base, options.text, options.ctx, Path(scratch) / "logits")
        report = task.record_base()
        rows = []
        for model in options.models:
            print(f"Scoring {model}", file=sys.stderr)
            rows.append(task.compare(model))
    if options.json:
        print(json.dumps(report | {"files": rows}, indent=2))
    else:
        print(f"Mean KL divergence from the F32 logits, over {report['tokens']} tokens\n")
        print("| File | Assay | llama.cpp | Ratio |", "|---|---|---|---|", *map(table_row, rows), sep="\n")
    return 0 if all(row["passed"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
