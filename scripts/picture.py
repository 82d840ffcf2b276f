"""Make the README's picture of the dashboard, from a real model under a real load.

    python3 -m scripts.picture

It needs tmux, and only Python's standard library.
"""

import argparse
import contextlib
import os
import random
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from bench.load_client import Client, Request
from bench.load_scenarios import prompt
from scripts.screen_svg import screen_svg
from src.cli.tmux_terminal import Terminal, terminal

ROOT = Path(__file__).parents[1]
TABS = ["main", "requests", "stats", "kernels", "models", "chat", "help"]


def save_picture(screen: Terminal, file: Path, title: str) -> None:
    captured = screen.text(colours=True)
    for folder in {ROOT, Path.home(), Path(tempfile.gettempdir())} - {Path("/")}:
        if f"{folder}/" in captured:
            sys.exit(f"The screen shows the path {folder}, so it was not saved:\n{screen.text()}")
    columns, rows = (int(screen.variable(name)) for name in ("pane_width", "pane_height"))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(screen_svg(captured, columns, rows, title), encoding="utf-8")


@contextlib.contextmanager
def under_load(client: Client, users: int) -> Iterator[None]:
    """Each user asks and pauses by turns. Most prompts start with one of a few prefixes, as system prompts do."""
    leave = threading.Event()

    def use(chance: random.Random) -> None:
        while not leave.wait(chance.uniform(0, 8)):
            shared = prompt(random.Random(chance.randrange(3)), chance.choice([0, 192, 192, 320]))
            request = Request(shared + prompt(chance, chance.randint(16, 96)), chance.randint(32, 192))
            if failure := client.complete(request, leave=leave).failure:
                print(f"A request failed: {failure!r}", file=sys.stderr)

    threads = [threading.Thread(target=use, args=(random.Random(f"user {user}"),)) for user in range(users)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        leave.set()
        for thread in threads:
            thread.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--assay", type=Path, default=ROOT / "run")
    parser.add_argument("--output", type=Path, default=ROOT / "docs/images/dashboard.svg", help="may hold {tab}")
    parser.add_argument("--tabs", nargs="+", choices=TABS, default=["stats"])
    for name, default in {"columns": 110, "rows": 32, "users": 10, "seconds": 70}.items():
        parser.add_argument("--" + name, type=int, default=default, metavar="N", help=f"[{default}]")
    options = parser.parse_args()
    if len(options.tabs) > 1 and "{tab}" not in str(options.output):
        parser.error("for several tabs, --output needs {tab} where the tab's name goes")
    model = Path(options.model).resolve() if Path(options.model).exists() else options.model

    with terminal(options.columns, options.rows, os.environ | {"COLORTERM": "truecolor"}) as screen:
        flags = ["--port=0", "--quant=q8_0", "--lanes=8", "--kv-tokens=8192", "--vault=."]
        screen.run([options.assay.resolve(), "serve", model, *flags])
        if not screen.wait_for(r"(● ready)|assay: ", seconds=3600)[1]:  # It may build and download first.
            sys.exit(screen.text())
        with under_load(Client(screen.wait_for(r"(http://[\d.]+:\d+)\D")[1]), options.users):
            time.sleep(options.seconds)
            for tab in sorted(options.tabs, key=lambda name: name == "chat"):  # There, digits are text.
                screen.press(str(TABS.index(tab) + 1))
                time.sleep(0.7)
                file = Path(str(options.output).replace("{tab}", tab))
                save_picture(screen, file, f"The {tab.title()} tab of Assay's dashboard, under load")
                print(file)


if __name__ == "__main__":
    main()
