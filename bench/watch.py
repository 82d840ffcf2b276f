#!/usr/bin/env python3
"""Measure `assay watch`: the time and memory to open long logs, and the share of a core that an idle log takes.

    bench/watch.py --rows 1000000

Each log is also opened at a tenth of its length, to show how the cost grows. Run nothing else meanwhile. Needs only
Python's standard library.
"""

import argparse
import fcntl
import functools
import json
import os
import pty
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
RESTARTS = 1000


def loss_at(step: int) -> float:
    return round(1 + 100 / (50 + step) + step * 7919 % 100 / 1000, 4)


def json_row(step: int, total: int) -> bytes:
    return (
        f'{{"current_steps": {step}, "total_steps": {total}, "loss": {loss_at(step)}, "lr": {1e-4 / step}, '
        f'"epoch": {3 * step / total}, "percentage": {100 * step / total:.2f}, '
        f'"elapsed_time": "{step // 3600}:{step // 60 % 60:02}:{step % 60:02}", "remaining_time": "1 day, 0:08:23"}}\n'
    ).encode()


def json_lines(rows: int) -> Iterator[bytes]:
    return (json_row(step, 2 * rows) for step in range(1, rows + 1))


def restarts(rows: int) -> Iterator[bytes]:
    """Each restart goes back a tenth of the way to the one before."""
    stretch = max(rows // RESTARTS, 10)
    for step in range(1, rows + 1):
        yield json_row(step, 2 * rows)
        if step % stretch == 0:
            yield from (json_row(again, 2 * rows) for again in range(step - stretch // 10, step + 1))


def long_line(rows: int) -> Iterator[bytes]:
    """A hundred bytes for each row, with no line feed among them."""
    yield json_row(1, 2 * rows)
    yield from (b"x" * 100 for _ in range(rows))
    yield b"\n" + json_row(rows, 2 * rows)


def table(rows: int) -> Iterator[bytes]:
    yield b"epoch,step,lr,train_acc,train_loss,val_loss\r\n"
    for step in range(1, rows + 1):
        validation = loss_at(step) if step % 1000 == 0 else ""
        yield f"{step // 1000},{step},{1e-4 / step},{1 - 1 / step},{loss_at(step)},{validation}\r\n".encode()


@functools.cache
def crc_table() -> list[int]:
    entries = list(range(256))
    for _ in range(8):
        entries = [crc >> 1 ^ (0x82F63B78 if crc & 1 else 0) for crc in entries]
    return entries


def with_checksum(data: bytes) -> bytes:
    entries, crc = crc_table(), 0xFFFFFFFF
    for byte in data:
        crc = entries[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


@functools.cache
def record_header(length: int) -> bytes:
    return with_checksum(struct.pack("<Q", length))


def events(rows: int) -> Iterator[bytes]:
    """Two events a step, as a training loop writes them."""

    def field(number: int, data: bytes) -> bytes:
        return bytes([number << 3 | 2, len(data)]) + data

    def varint(number: int) -> bytes:
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    for step in range(1, rows + 1):
        head = struct.pack("<BdB", 0x09, 1.7e9 + step, 0x10) + varint(step)
        for tag, value in ((b"loss", loss_at(step)), (b"lr", 1e-4 / step)):
            event = head + field(5, field(1, field(1, tag) + struct.pack("<Bf", 0x15, value)))
            yield record_header(len(event)) + with_checksum(event)


LOGS: dict[str, Callable[[int], Iterator[bytes]]] = {
    "jsonl": json_lines,
    "csv": table,
    "events": events,
    "restarts": restarts,
    "long_line": long_line,
}


def write(path: Path, name: str, rows: int) -> Path:
    print(f"{name}, {rows} rows", file=sys.stderr)
    with path.open("wb") as file:
        file.writelines(LOGS[name](rows))
    return path


def open_once(assay: Path, log: Path, rows: int) -> tuple[float, float]:
    """Seconds, and megabytes at the peak."""
    start = time.perf_counter()
    with subprocess.Popen([assay, "watch", log, "--once", "--json"], stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0 or json.loads(output)["step"] != rows:
        sys.exit(f"assay misread {log.name}: {output.decode()}")
    return seconds, usage.ru_maxrss * 1024 / 1e6


def processor_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def idle_percent(assay: Path, log: Path, seconds: float) -> float:
    """The share of a core that the view takes in a terminal of 160 by 50, once the log is open."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
    environment = {**os.environ, "TERM": "xterm-256color"}
    command = [str(assay), "watch", str(log)]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, env=environment, start_new_session=True) as view:

        def watch(duration: float) -> float:
            end = time.monotonic() + duration
            while (left := end - time.monotonic()) > 0:
                if select.select([screen], [], [], left)[0]:
                    os.read(screen, 1 << 16)
            if view.poll() is not None:
                sys.exit(f"assay watch ended with status {view.returncode}")
            return processor_seconds(view.pid)

        try:
            before = watch(5)
            after = watch(seconds)
        finally:
            view.kill()
    os.close(screen)
    os.close(terminal)
    return 100 * (after - before) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--assay", type=Path, default=ROOT / "build" / "release" / "assay")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--rounds", type=int, default=3, help="the median round is reported")
    parser.add_argument("--idle-seconds", type=float, default=20, help="0 leaves that measure out")
    options = parser.parse_args()

    results: dict[str, object] = {"rows": options.rows}
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"

        def measure(name: str, rows: int) -> tuple[float, float]:
            write(log, name, rows)
            rounds = sorted(open_once(options.assay, log, rows) for _ in range(options.rounds))
            return rounds[len(rounds) // 2]

        for name in options.logs:
            tenth_seconds, _ = measure(name, options.rows // 10)
            seconds, megabytes = measure(name, options.rows)
            results[name] = {"seconds": seconds, "megabytes": megabytes, "times_a_tenth": seconds / tenth_seconds}
        if options.idle_seconds > 0:
            write(log, "jsonl", options.rows)
            results["idle_percent_of_a_core"] = idle_percent(options.assay, log, options.idle_seconds)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
