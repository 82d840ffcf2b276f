"""Measure what monitoring costs: throughput with the dashboard and a scrape every 50 ms, and an idle server's CPU.

    python3 -m bench.monitoring model.gguf --threads 2

Plain and monitored servers run in turns, each started afresh. The dashboard draws into a pseudo-terminal that is read
and thrown away. "Beside the model" is the CPU time of all but the server's --threads busiest threads: it holds the
streaming of answers on both sides, so the difference is the monitoring. The scraper runs here and shares the machine.
Run nothing else meanwhile. Needs Linux, and only Python's standard library.
"""

import argparse
import contextlib
import fcntl
import json
import os
import pty
import random
import re
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.load import START_SECONDS, ratios, summarise, warm_up
from bench.load_client import Client
from bench.load_scenarios import Figures, Sizes, throughput

SCRAPE_SECONDS = 0.05
TAB_KEYS = {"main": b"1", "requests": b"2", "stats": b"3"}


@dataclass
class Server:
    pid: int
    client: Client
    drawn_bytes: int = 0

    def cpu_seconds(self) -> tuple[float, dict[str, float]]:
        """Of the process, and of each thread that it has now."""

        def read(folder: Path) -> float:
            fields = (folder / "stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        threads = {}
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(OSError):
                threads[task.name] = read(task)
        return read(Path(f"/proc/{self.pid}")), threads


@contextlib.contextmanager
def started(options: argparse.Namespace, dashboard: bool) -> Iterator[Server]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", options.rows, options.columns, 0, 0))
    command = [options.assay, "serve", options.model, "--port=0", f"--threads={options.threads}"]
    command += ([f"--quant={options.quant}"] if options.quant else []) + ([] if dashboard else ["--no-tui"])
    with tempfile.NamedTemporaryFile("a") as log, tempfile.TemporaryDirectory() as no_vault:
        command.append(f"--vault={no_vault}")
        process = subprocess.Popen(
            command, stderr=log, env=os.environ | {"TERM": "xterm-256color"}, preexec_fn=lambda: take_terminal(theirs)
        )
        os.close(theirs)
        server = Server(process.pid, Client(""))

        def read_screen() -> None:
            with contextlib.suppress(OSError):
                while drawn := os.read(ours, 1 << 16):
                    server.drawn_bytes += len(drawn)

        reader = threading.Thread(target=read_screen)
        reader.start()
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (ready := re.search(r"Ready in .* (http://\S+)", Path(log.name).read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The server did not start:\n{Path(log.name).read_text()[-2000:]}")
                time.sleep(0.1)
            server.client = Client(ready[1])
            if failure := warm_up(server.client):
                sys.exit(f"The server did not answer: {failure!r}")
            os.write(ours, TAB_KEYS[options.tab] if dashboard else b"")
            yield server
            if dashboard != (server.drawn_bytes > 0):
                sys.exit(f"The server drew {server.drawn_bytes} bytes {'with' if dashboard else 'without'} a dashboard")
        finally:
            process.kill()
            process.wait()
            reader.join()
            os.close(ours)


def take_terminal(device: int) -> None:
    """Makes this process the job in the foreground of `device`, and leaves its standard error alone."""
    os.setsid()
    fcntl.ioctl(device, termios.TIOCSCTTY, 0)
    os.dup2(device, 0)
    os.dup2(device, 1)


def scrape(client: Client, stop: threading.Event) -> int:
    """Gives the number of scrapes."""
    count, due = 0, time.monotonic()
    with contextlib.closing(client.connect()) as connection:
        while not stop.wait(due - time.monotonic()):
            connection.request("GET", "/metrics")
            if b"vllm:num_requests_running" not in connection.getresponse().read():
                raise ValueError("/metrics gave no metrics")
            count, due = count + 1, due + SCRAPE_SECONDS
    return count


def under_load(options: argparse.Namespace, monitored: bool, number: int) -> Figures:
    sizes = Sizes(clients=options.clients, prompt_tokens=options.prompt_tokens, answer_tokens=options.answer_tokens)
    stop = threading.Event()
    with started(options, monitored) as server, ThreadPoolExecutor(1) as pool:
        scrapes = pool.submit(scrape, server.client, stop) if monitored else None
        start, (before, threads_before) = time.monotonic(), server.cpu_seconds()
        try:
            answers, figures = throughput(server.client, sizes, random.Random(number))
        finally:
            stop.set()
        seconds, (after, threads_after) = time.monotonic() - start, server.cpu_seconds()
        scrape_count = scrapes.result() if scrapes else 0
    if failures := [answer.failure for answer in answers if answer.failure]:
        sys.exit(f"{len(failures)} requests failed: {failures[0]!r}")
    threads = sorted(used - threads_before.get(thread, 0) for thread, used in threads_after.items())
    return {
        "tokens_per_second": figures["tokens_per_second"],
        "seconds": seconds,
        "scrapes": scrape_count,
        "cpu_seconds": after - before,
        "cpu_seconds_beside_model": max(0, after - before - sum(threads[-options.threads :])),
    }


def idle_share(options: argparse.Namespace, dashboard: bool) -> float:
    """Of one core."""
    with started(options, dashboard) as server:
        time.sleep(1)  # The workers spin for a moment after their last step.
        before = server.cpu_seconds()[0]
        time.sleep(options.idle_seconds)
        return float((server.cpu_seconds()[0] - before) / options.idle_seconds)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    rounds: dict[bool, list[Figures]] = {False: [], True: []}
    for number in range(options.rounds):
        for monitored in (False, True) if number % 2 == 0 else (True, False):
            rounds[monitored].append(under_load(options, monitored, number))
            print(f"round {number + 1}, {monitored=}: {json.dumps(rounds[monitored][-1])}", file=sys.stderr)
    return {
        "plain": summarise(rounds[False]),
        "monitored": summarise(rounds[True]),
        "throughput": ratios(rounds[True], rounds[False])["tokens_per_second"],
        "idle_cores": {"plain": idle_share(options, False), "dashboard": idle_share(options, True)},
    }


def print_report(report: dict[str, Any]) -> None:
    for side in ("plain", "monitored"):
        print(side)
        for name, row in report[side].items():
            print(f"  {name:<26}{row['median']:10.5g} ({row['lowest']:.5g} to {row['highest']:.5g})")
    print(
        "throughput, monitored over plain: {ratio:.3f} ({lowest:.3f} to {highest:.3f})".format(**report["throughput"])
    )
    plain, monitored = (report[side]["cpu_seconds_beside_model"]["median"] for side in ("plain", "monitored"))
    print(f"monitoring took {monitored - plain:.2f} of {report['monitored']['cpu_seconds']['median']:.2f} CPU seconds")
    print("idle: {plain:.2%} of a core, and {dashboard:.2%} with the dashboard".format(**report["idle_cores"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--assay", default=str(Path(__file__).parents[1] / "run"))
    parser.add_argument("--quant")
    parser.add_argument("--tab", choices=TAB_KEYS, default="stats", help="that the dashboard shows [stats]")
    counts = {"threads": 2, "rounds": 9, "clients": 16, "prompt_tokens": 128, "answer_tokens": 64, "idle_seconds": 30}
    counts |= {"columns": 200, "rows": 60}
    for name, default in counts.items():
        parser.add_argument("--" + name.replace("_", "-"), type=int, default=default, metavar="N", help=f"[{default}]")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if min(getattr(options, name) for name in counts) < 1:
        parser.error("every count must be at least 1")
    report = measure(options)
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_report(report)


if __name__ == "__main__":
    main()
