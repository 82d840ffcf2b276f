"""Put a load on OpenAI servers through streamed /v1/completions, and report speed, waits and failures.

    python3 -m bench.load throughput --url http://127.0.0.1:8080
    python3 -m bench.load throughput --server './run serve m.gguf --port {port}' \\
        --server 'llama-server -m m.gguf --port {port}'

A --server command must listen on 127.0.0.1, and is started afresh for each of its turns. All servers get the same
prompts, which are new in each round. Figures are medians over the rounds and times are in seconds. A ratio is the first
server's figure over another's. Run nothing else meanwhile. Needs only Python's standard library.
"""

import argparse
import contextlib
import dataclasses
import json
import random
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from bench.load_client import Client, Request
from bench.load_scenarios import SCENARIOS, Figures, Sizes, prompt

START_SECONDS = 300


def warm_up(client: Client) -> str | None:
    """Sends one short request, which also pages in the weights, and gives its failure."""
    return client.complete(Request(prompt(random.Random(0), 8), 8)).failure


@contextlib.contextmanager
def started(command: str, model: str | None) -> Iterator[Client]:
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    client = Client(f"http://127.0.0.1:{port}", model)
    with tempfile.TemporaryFile() as log:
        try:
            arguments = shlex.split(command.replace("{port}", str(port)))
            process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        except (OSError, ValueError) as error:
            sys.exit(f"{command} could not be started: {error}")
        try:
            deadline = time.monotonic() + START_SECONDS
            while failure := warm_up(client):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{command} did not answer ({failure}):\n{log.read()[-2000:].decode(errors='replace')}")
                time.sleep(0.2)
            yield client
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()


@contextlib.contextmanager
def reached(url: str, model: str | None) -> Iterator[Client]:
    client = Client(url, model)
    if failure := warm_up(client):
        sys.exit(f"{url} did not answer: {failure!r}")
    yield client


def summarise(rounds: list[Figures]) -> dict[str, Figures]:
    names = dict.fromkeys(name for figures in rounds for name in figures)
    columns = {name: [figures[name] for figures in rounds if name in figures] for name in names}
    return {
        name: {"median": statistics.median(values), "lowest": min(values), "highest": max(values)}
        for name, values in columns.items()
    }


def ratios(ours: list[Figures], theirs: list[Figures]) -> dict[str, Figures]:
    """The ratio of the medians and the range within single rounds, of each figure that has a ratio in every round."""
    pairs = list(zip(ours, theirs, strict=True))
    result = {}
    for name in ours[0]:
        if all(name in mine and other.get(name) for mine, other in pairs):
            each = [mine[name] / other[name] for mine, other in pairs]
            first, second = (statistics.median(figures[name] for figures in side) for side in (ours, theirs))
            result[name] = {"ratio": first / second, "lowest": min(each), "highest": max(each)}
    return result


def print_table(report: dict[str, Any]) -> None:
    print(f"{report['scenario']}, seed {report['seed']}")
    for server in report["servers"]:
        print(server["server"])
        for name, row in server["figures"].items():
            line = f"  {name:<25}{row['median']:10.5g} ({row['lowest']:.5g} to {row['highest']:.5g})"
            if ratio := server["ratios"].get(name):
                line = f"{line:<62} ratio {ratio['ratio']:.3g} ({ratio['lowest']:.3g} to {ratio['highest']:.3g})"
            print(line)
        for failure, count in server["failures"].items():
            print(f"  {count} failed: {failure!r}")


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:<15}{scenario.__doc__}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"scenarios:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenario", choices=SCENARIOS)
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--url", help="a server that is already running")
    target.add_argument("--server", action="append", help="a command with {port} in it; may be repeated")
    parser.add_argument("--model", help="the model's name, for a server that needs one")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="[new, so that no cache helps]")
    parser.add_argument("--json", action="store_true")
    for size in dataclasses.fields(Sizes):
        flag, text = "--" + size.name.replace("_", "-"), f"{size.metadata['help']} [{size.default}]"
        parser.add_argument(flag, type=int, default=size.default, metavar="N", help=text)
    options = parser.parse_args()
    counts = {size.name: getattr(options, size.name) for size in dataclasses.fields(Sizes)}
    if min(options.rounds, *counts.values()) < 1:
        parser.error("every count must be at least 1")
    if any("{port}" not in command for command in options.server or []):
        parser.error("each --server command needs {port} where its port goes")
    if options.url is not None and not options.url.startswith(("http://", "https://")):
        parser.error("--url must start with http:// or https://")
    options.sizes = Sizes(**counts)
    return options


def main() -> None:
    options = parse_options()
    servers, connect = (options.server, started) if options.server else ([options.url], reached)
    results: list[list[Figures]] = [[] for _ in servers]
    failures: list[Counter[str]] = [Counter() for _ in servers]
    for number in range(options.rounds):
        # Each round starts with the next server, so that none always follows the same one.
        for turn in range(len(servers)):
            index = (number + turn) % len(servers)
            chance = random.Random(f"{options.scenario} {options.seed} {number}")
            with connect(servers[index], options.model) as client:
                answers, figures = SCENARIOS[options.scenario](client, options.sizes, chance)
            failed = [answer.failure for answer in answers if answer.failure]
            failures[index].update(failed)
            results[index].append(figures | {"failed": len(failed)})
            print(f"round {number + 1}, server {index + 1}: {json.dumps(results[index][-1])}", file=sys.stderr)

    report = {
        "scenario": options.scenario,
        "seed": options.seed,
        "sizes": dataclasses.asdict(options.sizes),
        "servers": [
            {
                "server": server,
                "figures": summarise(results[index]),
                "ratios": ratios(results[0], results[index]) if index else {},
                "failures": failures[index],
                "rounds": results[index],
            }
            for index, server in enumerate(servers)
        ],
    }
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_table(report)


if __name__ == "__main__":
    main()
