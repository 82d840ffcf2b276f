"""The events of real loads, held against what the model's files say of themselves."""

import itertools
import json
import os
import pty
import subprocess
import threading
import time

import gguf
import pytest
import safetensors.torch

from src.hub.mock_hub import MockHub
from src.model.gguf_writer import write_gguf


@pytest.fixture
def load(programs):
    """Gives the events as pairs of a kind and a value."""

    def run(*arguments, **options):
        command = [programs / "startup_tool", *arguments]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60, **options)
        return [json.loads(line).popitem() for line in done.stdout.splitlines()]

    return run


def values(events, kind):
    return [value for each, value in events if each == kind]


def matrix_bytes(model):
    """For each file, in the order of their names."""
    if model.is_file():
        return {model.name: sum(tensor.n_bytes for tensor in gguf.GGUFReader(model).tensors if len(tensor.shape) == 2)}
    sizes = {
        path.name: sum(tensor.nbytes for tensor in safetensors.torch.load_file(path).values() if tensor.ndim == 2)
        for path in sorted(model.glob("*.safetensors"))
    }
    return {name: size for name, size in sizes.items() if size > 0}


def test_each_event_comes_in_its_phase(load, tiny):
    events = load(tiny("llama"))
    names = [value if kind == "phase" else kind for kind, value in events if kind != "memory"]
    assert [name for name, _ in itertools.groupby(names)] == [
        *["model resolve", "config", "ahead", "device init", "topology", "preflight", "weight load", "weights"],
        *["kv cache", "kernel audit", "audited", "tokenizer", "scheduler", "loaded", "states"],
    ]
    assert values(events, "audited")[0] > 0

    config = json.loads((tiny("llama") / "config.json").read_text())
    token_bytes = config["num_hidden_layers"] * 2 * config["num_key_value_heads"] * config["head_dim"] * 2
    memory, weights, pool, free = values(events, "preflight")[0]
    assert (memory, weights) == ("memory", sum(matrix_bytes(tiny("llama")).values()))
    assert pool == values(events, "loaded")[0]["kv_tokens"] * token_bytes
    assert weights + pool < free


@pytest.mark.parametrize(
    ("variant", "as_gguf", "flags"),
    [
        ("llama", False, []),
        ("llama", True, []),
        ("gpt2", False, []),
        ("qwen2", False, ["q8_0"]),
        ("llama-biases", False, ["q8_0", "scalar"]),
    ],
)
def test_the_weights_are_counted_as_their_files_hold_them(load, tiny, tmp_path, variant, as_gguf, flags):
    model = write_gguf(tiny(variant), tmp_path / "model.gguf", "Q8_0") if as_gguf else tiny(variant)
    files = matrix_bytes(model)
    total = sum(files.values())
    config = json.loads((tiny(variant) / "config.json").read_text())
    layers = config.get("num_hidden_layers") or config["n_layer"]

    events = load(model, *flags)
    reads = values(events, "weights")
    counts = [read["bytes"][0] for read in reads]
    assert counts == sorted(set(counts))
    assert (counts[0], counts[-1]) == (0, total)
    for read in reads:
        assert read["bytes"][1] == total
        assert read["shard"] == [list(files).index(read["file"]), len(files)]
        assert read["shard_bytes"][0] <= read["shard_bytes"][1] == files[read["file"]]
        assert read["layers"] == layers
    assert reads[-1]["shard_bytes"][0] == reads[-1]["shard_bytes"][1]
    assert reads[0]["layer"] is None
    assert {read["layer"] for read in reads} == {None, *range(layers)}
    assert len(values(events, "memory")) == len(reads)
    assert min(values(events, "memory")) > 1e6


@pytest.mark.parametrize(
    ("file", "text", "states"),
    [
        ("config.json", "{", "ddfppppppppp"),
        ("tokenizer.json", "{", "dddpppppfppp"),
        ("chat_template.jinja", "{% if %}", "dddpppppfppp"),
    ],
)
def test_a_bad_file_fails_its_own_phase_before_any_weight_is_read(load, tiny_copy, file, text, states):
    folder = tiny_copy("llama")
    (folder / file).write_text(text)
    events = load(folder)
    assert values(events, "states") == [states]
    assert not values(events, "weights")


def test_a_download_is_told_to_the_listener_and_draws_no_bar(load, tiny, tmp_path):
    files = {path.name: path.read_bytes() for path in tiny("llama").iterdir()}
    reader, terminal = pty.openpty()
    with MockHub() as hub:
        hub.publish("org/model", files)
        hub.faults["model.safetensors"] = ["stall"]  # A bar shows only once a download has taken a while.
        threading.Thread(target=lambda: (hub.stalled.wait(), time.sleep(0.3), hub.release.set()), daemon=True).start()
        events = load("org/model", env=hub.environment(tmp_path), stderr=terminal)
    shown = os.read(reader, 1 << 16)
    os.close(terminal)
    os.close(reader)

    size = len(files["model.safetensors"])
    assert events.index(("download", ["model.safetensors", size, size])) < events.index(("phase", "config"))
    assert b"Downloaded model.safetensors" in shown
    assert b"\x1b[K" not in shown
