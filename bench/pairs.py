"""Time two kinds of work in turns, for the benchmarks that set Assay beside itself."""

import sys
from collections.abc import Callable
from typing import Any

from bench.compare import Figures, in_turns, summarise
from src.server.running_server import RunningServer


def time_pair(rounds: int, base: Callable[[], float], other: Callable[[], float]) -> Figures:
    """The median seconds of each, the ratio of those, and the range of the ratios within single rounds."""
    seconds: dict[Callable[[], float], list[float]] = {base: [], other: []}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for timer in in_turns([base, other], number):
            seconds[timer].append(timer())
    summary = summarise(seconds[other], seconds[base])
    return {"base_seconds": summary.pop("peer"), "seconds": summary.pop("assay"), **summary}


def complete(server: RunningServer, request: dict[str, Any]) -> Any:
    status, body = server.call("/v1/completions", request)
    if status != 200:
        sys.exit(f"The server answered {status}: {body}")
    return body
