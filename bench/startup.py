"""Start Assay and its peers in turns, and report the time until they are ready, their first token and peak memory.

    python3 -m bench.startup --assay 'build/release/assay serve m.gguf --kv-tokens 2048 --port {port}' \\
        --peer 'llama-server -m m.gguf -c 2048 --port {port}' --peer 'llama-bench -m m.gguf -p 2048 -n 0 -r 1'

A command with {port} is a server on 127.0.0.1. It is ready when /ready answers 200, or /health if it has no /ready.
Times count from the start of the process, and one start that is not timed first puts the files in the page cache. Peak
resident memory is taken after one prompt of --fill tokens, which should nearly fill the KV cache that each was given.
Any other command runs to its end, and gives only its peak. A ratio is Assay's figure over the peer's, so lower is
better. A virtual machine may hand idle memory back to its host within seconds, and a start after a --pause then pays to
get it again. Run nothing else meanwhile. Needs only Python's standard library.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time

from bench.compare import Figures, compare, in_turns, print_report
from bench.load import START_SECONDS
from bench.load_client import Client, Request
from bench.load_scenarios import TOKEN_IDS, prompt

POLL_SECONDS = 0.005


def status_of(client: Client, path: str) -> int | None:
    with contextlib.closing(client.connect()) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status
        except (OSError, http.client.HTTPException):
            return None


def is_ready(client: Client) -> bool:
    status = status_of(client, "/ready")
    return (status_of(client, "/health") if status == 404 else status) == 200


def first_token_time(client: Client, prompt_tokens: int) -> float:
    plain = {"logit_bias": {str(TOKEN_IDS[0]): 100}}  # llama-server fails on an answer that is a stray byte.
    answer = client.complete(Request(prompt(random.Random(prompt_tokens), prompt_tokens), 1, plain))
    if answer.failure:
        raise RuntimeError(answer.failure)
    return answer.arrivals[0]


def exercise(client: Client, pid: int, start: float, fill: int | None) -> Figures:
    while not is_ready(client):
        # The process stays a zombie, for its peak to be read.
        if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            raise RuntimeError("it exited before it was ready")
        if time.perf_counter() > start + START_SECONDS:
            raise RuntimeError(f"it was not ready in {START_SECONDS} s")
        time.sleep(POLL_SECONDS)
    figures = {"ready_seconds": time.perf_counter() - start, "first_token_seconds": first_token_time(client, 8) - start}
    if fill:
        first_token_time(client, fill)
    return figures


def take_turn(command: str, fill: int | None) -> Figures:
    """Gives the peak of memory only with `fill`."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    serves = "{port}" in command
    figures: Figures = {}
    with tempfile.TemporaryFile() as log:
        try:
            start = time.perf_counter()
            arguments = shlex.split(command.replace("{port}", str(port)))
            process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            try:
                if serves:
                    figures = exercise(Client(f"http://127.0.0.1:{port}"), process.pid, start, fill)
            finally:
                if serves:
                    os.kill(process.pid, signal.SIGKILL)
                _, process.returncode, usage = os.wait4(process.pid, 0)
            if not serves and process.returncode != 0:
                raise RuntimeError("it did not exit with status 0")
        except (OSError, ValueError, RuntimeError) as error:
            log.seek(0)
            sys.exit(f"{command} failed ({error}):\n{log.read()[-2000:].decode(errors='replace')}")
    if fill:
        figures["peak_megabytes"] = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--assay", required=True, help="a command with {port} in it")
    parser.add_argument("--peer", action="append", required=True, help="a command; may be repeated")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--fill", type=int, default=2040, help="[2040]")
    parser.add_argument("--memory-rounds", type=int, default=1, help="the rounds that also fill the cache [1]")
    parser.add_argument("--pause", type=float, default=0, help="idle seconds before each start [0]")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if min(options.rounds, options.fill, options.memory_rounds) < 1:
        parser.error("every count must be at least 1")
    if not 0 <= options.pause <= 3600:
        parser.error("--pause must be from 0 to 3600")
    if "{port}" not in options.assay:
        parser.error("--assay needs {port} where its port goes")

    results: dict[str, list[Figures]] = {command: [] for command in [options.assay, *options.peer]}
    servers = [command for command in results if "{port}" in command]
    for command in servers:
        take_turn(command, None)
    for number in range(options.rounds):
        fill = options.fill if number < options.memory_rounds else None
        for command in in_turns(list(results) if fill else servers, number):
            time.sleep(options.pause)
            results[command].append(take_turn(command, fill))
            print(f"round {number + 1}, {command}: {json.dumps(results[command][-1])}", file=sys.stderr)
    print_report({peer: compare(results[options.assay], results[peer]) for peer in options.peer}, options.json)


if __name__ == "__main__":
    main()
