"""Certifies real models against transformers, and finds which planted faults show.

python -m bench.certification clean FOLDER...    the table of docs/certification.md
python -m bench.certification faults FOLDER...   every planted fault, in F32 and Q8_0
python -m bench.certification scales FOLDER...   the smallest error of scale that shows in every layer
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from src.certify.planted_faults import Checkpoint, LayerFault, first_bad_taps, layer_faults, scaled

FORMATS = {"as stored": [], "F32": ["--kv-type", "f32"], "Q8_0": ["--quant", "q8_0"], "Q4_0": ["--quant", "q4_0"]}
FACTORS = {"F32": [1.0001, 1.0002, 1.001], "Q8_0": [1.015, 1.025, 1.05], "Q4_0": [1.1, 1.2, 1.3]}


@dataclass(frozen=True)
class Subject:
    assay: Path
    folder: Path
    trace: Path

    def certify(self, form: str, folder: Path | None = None) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as vault:
            flags = ["--against", str(self.trace), "--vault", vault, "--json", *FORMATS[form]]
            done = subprocess.run(
                [self.assay, "certify", folder or self.folder, *flags], capture_output=True, text=True
            )
        if done.returncode > 1:
            sys.exit(done.stderr)
        return dict(json.loads(done.stdout))

    def missed(self, form: str, faults: Mapping[int, LayerFault]) -> list[str]:
        """Plants a fault in each of these layers, and names each that does not show at its tap."""
        model = Checkpoint(self.folder)
        for layer, fault in faults.items():
            fault.plant(model, layer)
        with tempfile.TemporaryDirectory() as scratch:
            found = first_bad_taps(self.certify(form, model.save(Path(scratch) / "model"))["taps"])
        return [f"{each.name} in layer {layer}" for layer, each in faults.items() if found.get(layer) != each.tap]


def share_of_limit(tap: dict[str, Any]) -> float:
    limits = tap["tolerance"]
    figures = {"error": tap["error"], "worst_error": tap["worst_error"], "scale": abs(tap["scale"] - 1)}
    return float(max(figure / limits[name] for name, figure in figures.items()))


def clean(subject: Subject) -> None:
    for form in ("as stored", "Q8_0", "Q4_0"):
        started = time.monotonic()
        report = subject.certify(form)
        seconds = time.monotonic() - started
        logits = report["logits"]["free_running"]
        print(
            f"| {form} | {report['verdict']} | {max(tap['error'] for tap in report['taps']):.1e} "
            f"| {max(map(share_of_limit, report['taps'])):.0%} | {logits['mean_kl']:.1e} | {logits['top1']:.0%} "
            f"| {seconds:.0f} s |"
        )


def faults(subject: Subject) -> None:
    model = Checkpoint(subject.folder)
    every, layers = layer_faults(model), model.layers
    for form in ("F32", "Q8_0"):
        runs = [dict(enumerate(every[first : first + layers])) for first in range(0, len(every), layers)]
        missed = [name for run in runs for name in subject.missed(form, run)]
        print(f"{form}: {len(every) - len(missed)} of {len(every)} caught at their layer and tap; missed: {missed}")


def scales(subject: Subject) -> None:
    parts, layers = ["q", "k", "v", "o", "down"], range(Checkpoint(subject.folder).layers)
    for form, factors in FACTORS.items():
        for factor in factors:
            missed = subject.missed(form, {layer: scaled(parts[layer % len(parts)], factor) for layer in layers})
            print(f"{form}: times {factor} shows in {len(layers) - len(missed)} of {len(layers)} layers")
            if not missed:
                break


def main() -> None:
    jobs = {job.__name__: job for job in (clean, faults, scales)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="a checkpoint, as `assay pull` prints")
    parser.add_argument("--assay", type=Path, default=Path("build/release/assay"))
    parser.add_argument("--traces", type=Path, default=Path("build/traces"), help="where references are kept")
    options = parser.parse_args()
    options.traces.mkdir(parents=True, exist_ok=True)
    for folder in options.folders:
        trace = options.traces / f"{folder.name}.safetensors"
        if not trace.exists():
            flags = ["--with", "transformers", "--python", sys.executable, "-o", trace]
            subprocess.run([options.assay, "record", folder, *flags], check=True, stdout=sys.stderr)
        print(f"{folder} (a trace of {trace.stat().st_size / 1e6:.0f} MB)")
        jobs[options.job](Subject(options.assay, folder, trace))


if __name__ == "__main__":
    main()
