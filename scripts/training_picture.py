"""Make the picture of `assay watch`, from a small model that learns to spell the project's manual.

    scripts/python -m scripts.training_picture

It needs tmux and torch.
"""

import argparse
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from scripts.picture import ROOT, save_picture
from src.cli.tmux_terminal import terminal

STEPS, STEPS_SHOWN, EVALUATE_EVERY = 600, 480, 40
BATCH, LENGTH, WIDTH = 16, 32, 96


def judge(model: torch.nn.ModuleList, texts: torch.Tensor) -> tuple[torch.Tensor, float]:
    """The loss and the accuracy in foretelling each next byte."""
    embedding, recurrence, head = model
    logits = head(recurrence(embedding(texts[:, :-1]))[0]).flatten(0, 1)
    wanted = texts[:, 1:].flatten()
    return torch.nn.functional.cross_entropy(logits, wanted), (logits.argmax(-1) == wanted).float().mean().item()


def train() -> Iterator[dict[str, object]]:
    """Gives the log's row of each step."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    manual = torch.tensor(list(b"".join(page.read_bytes() for page in sorted(ROOT.glob("docs/*.md")))))
    texts = manual.unfold(0, LENGTH + 1, LENGTH)
    texts = texts[torch.randperm(len(texts))]
    held_out, texts = texts[:128], texts[128:]
    model = torch.nn.ModuleList(
        [torch.nn.Embedding(256, WIDTH), torch.nn.GRU(WIDTH, WIDTH, batch_first=True), torch.nn.Linear(WIDTH, 256)]
    )
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=STEPS, pct_start=0.1)
    facts = {"model": f"byte-gru-{WIDTH}", "optimizer": "AdamW", "batch_size": BATCH, "total_steps": STEPS}
    yield facts | {"total_epochs": round(STEPS * BATCH / len(texts), 2)}
    start = time.monotonic()
    for step in range(1, STEPS + 1):
        loss, accuracy = judge(model, texts[torch.arange(step * BATCH, (step + 1) * BATCH) % len(texts)])
        optimizer.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
        optimizer.step()
        elapsed = time.monotonic() - start
        row = {"step": step, "epoch": round(step * BATCH / len(texts), 2), "elapsed": elapsed, "loss": loss.item()}
        row |= {"accuracy": accuracy, "lr": schedule.get_last_lr()[0], "grad_norm": norm}
        row |= {"tokens_per_second": step * BATCH * LENGTH / elapsed}
        schedule.step()
        if step % EVALUATE_EVERY == 0:
            with torch.no_grad():
                loss, accuracy = judge(model, held_out)
            row |= {"val_loss": loss.item(), "val_accuracy": accuracy}
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--assay", type=Path, default=ROOT / "run")
    parser.add_argument("--output", type=Path, default=ROOT / "docs/images/training.svg")
    options = parser.parse_args()

    with terminal(140, 42, os.environ | {"COLORTERM": "truecolor"}) as screen:
        screen.run([options.assay.resolve(), "watch", "speller.jsonl"])
        screen.wait_for("Waiting for a log")
        with (screen.folder / "speller.jsonl").open("w") as log:
            for row in train():
                print(json.dumps(row), file=log, flush=True)
                if row.get("step") == STEPS_SHOWN:
                    break
        screen.wait_for(f"{STEPS_SHOWN} of {STEPS}")
        save_picture(screen, options.output, "assay watch, following a small model's training")


if __name__ == "__main__":
    main()
