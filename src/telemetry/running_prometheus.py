"""Runs a real Prometheus on a free loopback port, for tests."""

import contextlib
import json
import re
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

PATIENCE_SECONDS = 120

Found = TypeVar("Found")


def wait_for(find: Callable[[], Found | None], what: str) -> Found:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.05)
    return found


def fetch(url: str) -> str:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxy.open(url, timeout=PATIENCE_SECONDS) as response:
            return str(response.read().decode())
    except urllib.error.HTTPError as error:
        with error:
            raise RuntimeError(f"{url} gave {error.code}: {error.read().decode()}") from None


@dataclass(frozen=True)
class RunningPrometheus:
    url: str
    moment: str = ""  # At which queries are answered. Empty means now.

    def api(self, path: str, **parameters: str) -> Any:
        return json.loads(fetch(f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"))["data"]

    def query(self, expression: str) -> list[tuple[dict[str, str], float]]:
        """The labels and value of each series. Raises if the expression does not parse."""
        answer = self.api("query", query=expression, time=self.moment)
        return [(series["metric"], float(series["value"][1])) for series in answer["result"]]

    def value(self, expression: str) -> float:
        [(_, value)] = self.query(expression)
        return value

    def next_scrape(self) -> "RunningPrometheus":
        """Waits for a good scrape that begins after this call, and gives a view that stays at it.

        On a busy machine any later scrape may time out, which hides every series until the next.
        """
        expression = f"timestamp(up) > {time.time()} and up == 1"
        [(_, moment)] = wait_for(lambda: self.query(expression), "a scrape")
        return RunningPrometheus(self.url, f"{moment:.3f}")


@contextlib.contextmanager
def running_prometheus(folder: Path, target: str, rules: Path, interval: str) -> Iterator[RunningPrometheus]:
    """Scrapes the server whose URL is `target`, as the job "assay". Its first scrape comes after about 5 s."""
    job = {"job_name": "assay", "static_configs": [{"targets": [urllib.parse.urlsplit(target).netloc]}]}
    settings = {
        "global": {"scrape_interval": interval, "evaluation_interval": "1s"},
        "rule_files": [str(rules)],
        "scrape_configs": [job],
    }
    (folder / "prometheus.yml").write_text(json.dumps(settings))
    command = [
        "prometheus",
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--web.listen-address=127.0.0.1:0",
    ]
    log_file = folder / "log"

    def address_once_ready() -> str | None:
        log = log_file.read_text()
        if process.poll() is not None:
            raise RuntimeError(f"Prometheus has ended:\n{log}")
        listening = re.search(r"address=(127\.0\.0\.1:[1-9]\d*)\s", log)
        return listening[1] if listening and "Server is ready" in log else None

    with log_file.open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield RunningPrometheus("http://" + wait_for(address_once_ready, "Prometheus to start"))
        finally:
            process.kill()
