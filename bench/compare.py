#!/usr/bin/env python3
"""Time Assay and llama-bench binaries in turns on one GGUF file, and print the ratios with their spread.

    bench/compare.py model.gguf --peer 'path/to/llama-bench -fa 1' --peer 'other/llama-bench -rtr 1'

Each peer is a command with its own best flags. Run nothing else meanwhile. Needs only Python's standard library.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WORK = ("prefill", "decode")
Speeds = dict[str, float]


@dataclass(frozen=True)
class Task:
    model: str
    threads: int
    prefill: int
    decode: int


def run_json(command: list[str], opening: str) -> Any:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0 or opening not in result.stdout:
        sys.exit(f"{shlex.join(command)} failed:\n{result.stderr[-2000:]}")
    return json.JSONDecoder().raw_decode(result.stdout[result.stdout.index(opening) :])[0]


def time_assay(command: list[str], task: Task) -> Speeds:
    flags = ["--threads", str(task.threads), "--prefill", str(task.prefill), "--decode", str(task.decode)]
    report = run_json([command[0], "bench", task.model, *flags, "--repeat", "1", "--json", *command[1:]], "{")
    return {work: report[work]["tokens_per_second"] for work in WORK}


def time_peer(command: list[str], task: Task) -> Speeds:
    flags = ["-t", str(task.threads), "-p", str(task.prefill), "-n", str(task.decode)]
    rows = run_json([*command, "-m", task.model, *flags, "-r", "1", "-o", "json"], "[")
    return {"prefill" if row["n_prompt"] else "decode": row["avg_ts"] for row in rows}


def summarise(ours: list[float], theirs: list[float]) -> dict[str, float]:
    """The ratio of the medians, and the range of the ratios within single rounds."""
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    assay, peer = statistics.median(ours), statistics.median(theirs)
    return {"assay": assay, "peer": peer, "ratio": assay / peer, "lowest": min(ratios), "highest": max(ratios)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--peer", action="append", required=True, help="a llama-bench command; may be repeated")
    parser.add_argument("--assay", default=shlex.quote(str(Path(__file__).parents[1] / "run")), help="with any flags")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--decode", type=int, default=128)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if min(options.threads, options.rounds, options.prefill, options.decode) < 1:
        parser.error("every count must be at least 1")
    task = Task(options.model, options.threads, options.prefill, options.decode)

    contestants = [(time_assay, options.assay), *((time_peer, peer) for peer in options.peer)]
    results: list[list[Speeds]] = [[] for _ in contestants]
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
        # Each round starts with the next contestant, so that none always follows the same one.
        for turn in range(len(contestants)):
            index = (number + turn) % len(contestants)
            timer, command = contestants[index]
            results[index].append(timer(shlex.split(command), task))

    report = {
        peer: {work: summarise([run[work] for run in results[0]], [run[work] for run in runs]) for work in WORK}
        for peer, runs in zip(options.peer, results[1:], strict=True)
    }
    if options.json:
        print(json.dumps(report, indent=2))
        return
    for peer, figures in report.items():
        print(peer)
        for work, row in figures.items():
            print(
                f"  {work:<8} Assay {row['assay']:7.1f}   peer {row['peer']:7.1f} tokens/s   "
                f"ratio {row['ratio']:.2f} (rounds: {row['lowest']:.2f} to {row['highest']:.2f})"
            )


if __name__ == "__main__":
    main()
