#!/usr/bin/env python3
"""Time Assay and llama.cpp's benchmark programs in turns on one GGUF file, and print the ratios with their spread.

    bench/compare.py model.gguf --peer 'path/to/llama-bench -fa 1' --peer 'other/llama-bench -rtr 1'
    bench/compare.py model.gguf --streams 4,8,16 --peer 'path/to/llama-batched-bench'
    bench/compare.py model.gguf --depth 4096 --peer 'path/to/llama-bench -fa 1' --peer 'other/llama-sweep-bench'

Each peer is a command with its own best flags. ik_llama.cpp's llama-bench cannot prefill at a depth, so its
llama-sweep-bench does that. A turn is one process, which times every row. Run nothing else meanwhile. Needs only
Python's standard library.
"""

import argparse
import json
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Contestant = TypeVar("Contestant")
Figures = dict[str, float]
Report = dict[str, dict[str, Figures]]  # By peer, then by row.


@dataclass(frozen=True)
class Task:
    model: str
    threads: int
    prefill: int
    decode: int
    depth: int
    streams: tuple[int, ...]  # With any, the rows are their decode alone.
    repeat: int


Timer = Callable[[list[str], Task], Figures]


def run(command: Sequence[object], marker: str, with_errors: bool = False, folder: str | None = None) -> str:
    """Gives the output from `marker` on."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False, cwd=folder)
    except OSError as error:
        sys.exit(f"{shlex.join(words)} could not be started: {error}")
    output = result.stdout + result.stderr if with_errors else result.stdout
    if result.returncode != 0 or marker not in output:
        sys.exit(f"{shlex.join(words)} failed:\n{result.stderr[-2000:]}")
    return output[output.index(marker) :]


def run_json(command: Sequence[object], opening: str) -> Any:
    return json.JSONDecoder().raw_decode(run(command, opening))[0]


def run_table(command: Sequence[object]) -> list[Figures]:
    """The rows of the Markdown table that a program prints; ik_llama.cpp puts it on standard error."""
    program = Path(shutil.which(str(command[0])) or str(command[0])).absolute()
    # ik_llama.cpp leaves a log in the working folder. The flags that move it or turn it off can lose the table.
    with tempfile.TemporaryDirectory() as folder:
        table = run([program, *command[1:]], "|    PP |", with_errors=True, folder=folder)
    lines = [line.strip("| ") for line in table.splitlines() if line.startswith("|")]
    names, _, *rows = ([cell.strip() for cell in line.split("|")] for line in lines)
    return [dict(zip(names, map(float, row), strict=True)) for row in rows]


def joined(counts: Sequence[int]) -> str:
    return ",".join(map(str, counts))


def time_assay(command: list[str], task: Task) -> Figures:
    flags = ["--threads", task.threads, "--prefill", 0 if task.streams else task.prefill, "--decode", task.decode]
    flags += ["--depths", task.depth, "--streams", joined(task.streams or [1]), "--repeat", task.repeat]
    flags += ["--device", "cpu"]
    report = run_json([command[0], "bench", task.model, *flags, "--no-limits", "--json", *command[1:]], "{")
    return {
        f"decode_{row['streams']}" if task.streams else row["work"]: row["tokens_per_second"]
        for row in report["results"]
    }


def time_bench(command: list[str], task: Task) -> Figures:
    """The first run is not counted: ik_llama.cpp's own warm-up is one token, and Assay's a whole prefill."""
    flags = ["-t", task.threads, "-p", task.prefill, "-n", task.decode, "-r", task.repeat + 1, "-o", "json"]
    rows = run_json([*command, "-m", task.model, *flags, *(["-d", task.depth] if task.depth else [])], "[")
    return {"prefill" if row["n_prompt"] else "decode": statistics.median(row["samples_ts"][1:]) for row in rows}


def time_batched_bench(command: list[str], task: Task) -> Figures:
    context = max(task.streams) * -(-(task.depth + task.decode) // 256) * 256  # It pads each stream's share.
    flags = ["-t", task.threads, "-tb", task.threads, "-c", context, "-npp", task.depth, "-ntg", task.decode]
    rows = run_table([*command, "-m", task.model, *flags, "-npl", joined(task.streams * task.repeat)])
    return {
        f"decode_{count}": statistics.median(row["S_TG t/s"] for row in rows if row["B"] == count)
        for count in task.streams
    }


def time_sweep_bench(command: list[str], task: Task) -> Figures:
    """It fills the context in steps of the prefill's length, and cannot repeat a run at a depth."""
    flags = ["-t", task.threads, "-tb", task.threads, "-c", task.depth + task.prefill, "-ub", task.prefill]
    flags += ["-n", task.decode, "--sweep-stride", max(1, task.depth // task.prefill)]
    row = next(row for row in run_table([*command, "-m", task.model, *flags]) if row["N_KV"] == task.depth)
    return {"prefill": row["S_PP t/s"], "decode": row["S_TG t/s"]}


def timer_for(peer: str, task: Task) -> Timer:
    program = Path(shlex.split(peer)[0]).name
    if ("batched" in program) != bool(task.streams):
        raise ValueError(f"{program}: --streams and llama-batched-bench go together")
    if "sweep" in program and (task.depth % task.prefill or task.decode > task.prefill):
        raise ValueError(f"{program} needs a --depth that is a multiple of --prefill, and a --decode no longer than it")
    return time_batched_bench if task.streams else time_sweep_bench if "sweep" in program else time_bench


def summarise(ours: list[float], theirs: list[float]) -> Figures:
    """The ratio of the medians, and the range of the ratios within single rounds."""
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    assay, peer = statistics.median(ours), statistics.median(theirs)
    return {"assay": assay, "peer": peer, "ratio": assay / peer, "lowest": min(ratios), "highest": max(ratios)}


def compare(ours: list[Figures], theirs: list[Figures]) -> dict[str, Figures]:
    """Each row, over the rounds in which both have it."""
    rows = {}
    for name in theirs[0]:
        pairs = [(mine[name], other[name]) for mine, other in zip(ours, theirs, strict=False) if name in other]
        rows[name] = summarise([mine for mine, _ in pairs], [other for _, other in pairs]) | {"rounds": len(pairs)}
    return rows


def contenders(first_round: dict[str, Figures], share: float) -> list[str]:
    """The peers that reach `share` of the best one's speed in some row."""
    return [
        peer
        for peer, speeds in first_round.items()
        if any(speed >= share * max(each[row] for each in first_round.values()) for row, speed in speeds.items())
    ]


def in_turns(contestants: list[Contestant], number: int) -> list[Contestant]:
    """Each round starts with the next contestant, so that none always follows the same one."""
    first = number % len(contestants)
    return contestants[first:] + contestants[:first]


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print(json.dumps(report, indent=2))
        return
    for peer, figures in report.items():
        print(peer)
        for name, row in figures.items():
            print(
                f"  {name:<20} Assay {row['assay']:7.4g}   peer {row['peer']:7.4g}   "
                f"ratio {row['ratio']:.2f} ({row['rounds']} rounds: {row['lowest']:.2f} to {row['highest']:.2f})"
            )


def counts(text: str) -> tuple[int, ...]:
    return tuple(sorted({int(word) for word in text.split(",")}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--peer", action="append", required=True, help="a command; may be repeated")
    parser.add_argument("--assay", default=shlex.quote(str(Path(__file__).parents[1] / "run")), help="with any flags")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--prefill", type=int, default=512)
    parser.add_argument("--decode", type=int, default=128)
    parser.add_argument("--depth", type=int, default=0, help="tokens already in the context [0; with --streams 1]")
    parser.add_argument("--streams", type=counts, default=(), metavar="N,...", help="time decode in so many at once")
    parser.add_argument("--repeat", type=int, default=1, help="runs from one fill of the depth; a turn is their median")
    parser.add_argument(
        "--drop-below",
        type=float,
        default=0,
        metavar="SHARE",
        help="after one round, drop each peer that is under this share of the best one in every row",
    )
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if min(options.threads, options.rounds, options.prefill, options.decode, options.repeat, *options.streams) < 1:
        parser.error("every count must be at least 1")
    if options.depth < 0 or not 0 <= options.drop_below <= 1:
        parser.error("--depth must be at least 0, and --drop-below from 0 to 1")
    depth = max(options.depth, 1 if options.streams else 0)  # llama-batched-bench needs a prompt.
    model = str(Path(options.model).absolute())
    task = Task(model, options.threads, options.prefill, options.decode, depth, options.streams, options.repeat)
    try:
        timers = {options.assay: time_assay} | {peer: timer_for(peer, task) for peer in options.peer}
    except ValueError as error:
        parser.error(str(error))

    results: dict[str, list[Figures]] = {command: [] for command in timers}
    peers = list(timers)[1:]
    for number in range(options.rounds):
        for command in in_turns([options.assay, *peers], number):
            results[command].append(timers[command](shlex.split(command), task))
            print(f"round {number + 1}, {command}: {json.dumps(results[command][-1])}", file=sys.stderr)
        if number == 0:
            peers = contenders({peer: results[peer][0] for peer in peers}, options.drop_below)
    print_report({peer: compare(results[options.assay], results[peer]) for peer in options.peer}, options.json)


if __name__ == "__main__":
    main()
