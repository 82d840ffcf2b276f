"""Measure LoRA training: `assay train` beside PyTorch with PEFT in F32, at rank 8 on every projection.

    scripts/python -m bench.training FOLDER

Each turn is a process of its own, whose first step is a warm-up. The peer runs with a whole batch at a time and with
one example at a time, and its better figure counts. Run nothing else meanwhile. Needs the `reference` environment.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import tokenizers

from bench.compare import in_turns

ROOT = Path(__file__).parents[1]
WORDS = " the old man took a bag of gold down to town and told us how much it would be worth"


@dataclass(frozen=True)
class Turn:
    step_seconds: float
    peak_bytes: int


def run_to_end(command: Sequence[object]) -> tuple[str, int]:
    """Its output, and its peak of resident memory."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        errors.seek(0)
        if status != 0:
            sys.exit(errors.read())
        return output.read(), usage.ru_maxrss * 1024


def write_examples(options: argparse.Namespace, folder: Path) -> None:
    """The same tokens for both sides. Assay adds the end token to a text by itself."""
    tokenizer = tokenizers.Tokenizer.from_file(str(options.model / "tokenizer.json"))
    end = json.loads((options.model / "config.json").read_text())["eos_token_id"]
    chance, words = random.Random(1), [" " + word for word in WORDS.split()]
    count = options.tokens - 1 - len(tokenizer.encode("").ids)
    texts = ["".join(chance.choices(words, k=count)) for _ in range(options.batch * (options.steps + 1))]
    examples = [[*tokenizer.encode(text).ids, end[0] if isinstance(end, list) else end] for text in texts]
    if any(len(example) != options.tokens for example in examples):
        sys.exit("This tokenizer splits one of the benchmark's words.")
    (folder / "data.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    (folder / "tokens.json").write_text(json.dumps(examples))


def assay_turn(options: argparse.Namespace, folder: Path, *flags: str) -> Turn:
    command = [options.assay, "train", options.model, "--data", folder / "data.jsonl", "-o", folder / "out", "--force"]
    recipe = ["--epochs", 1, "--batch", options.batch, "--val-split", 0, "--threads", options.threads]
    _, peak = run_to_end([*command, *recipe, "--device", "cpu", *flags])
    rows = map(json.loads, (folder / "out" / "train_log.jsonl").read_text().splitlines())
    ends = [row["elapsed"] for row in rows if "loss" in row]
    return Turn(statistics.median(later - earlier for earlier, later in itertools.pairwise(ends)), peak)


def peer_turn(options: argparse.Namespace, folder: Path, at_a_time: int, *flags: str) -> Turn:
    command = [sys.executable, ROOT / "bench" / "training_peer.py", options.model, folder / "tokens.json"]
    sizes = ["--threads", options.threads, "--batch", options.batch, "--at-a-time", at_a_time]
    output, peak = run_to_end([*command, *sizes, *flags])
    return Turn(statistics.median(json.loads(output)[1:]), peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a folder, as `assay pull` prints it")
    parser.add_argument("--assay", type=Path, default=ROOT / "build" / "release" / "assay")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=256, help="of an example")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--steps", type=int, default=2, help="that are timed in a turn")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if min(options.threads, options.tokens - 2, options.batch, options.steps, options.rounds) < 1:
        parser.error("a count is too small")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_examples(options, folder)
        peers = {f"PyTorch, {n} at a time": partial(peer_turn, options, folder, n) for n in (options.batch, 1)}
        contestants = {"Assay": partial(assay_turn, options, folder)} | peers
        rows: dict[str, list[Turn]] = {label: [] for label in contestants}
        for number in range(options.rounds):
            print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
            for label in in_turns(list(contestants), number):
                rows[label].append(contestants[label]())
        rows["Assay, recomputing"] = [assay_turn(options, folder, "--recompute")]
        rows["PyTorch, 1 at a time, recomputing"] = [peer_turn(options, folder, 1, "--recompute")]

    def seconds(turns: list[Turn]) -> float:
        return statistics.median(turn.step_seconds for turn in turns)

    for label, turns in rows.items():
        peak = statistics.median(turn.peak_bytes for turn in turns)
        print(f"{label}: {options.batch * options.tokens / seconds(turns):.0f} tokens/s, {peak / 1e6:.0f} MB")
    ours, best = rows["Assay"], min((rows[label] for label in peers), key=seconds)
    ratios = [other.step_seconds / own.step_seconds for own, other in zip(ours, best, strict=True)]
    print(f"ratio {seconds(best) / seconds(ours):.2f} (rounds: {min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
