"""The trace format against Python's `safetensors`, and the sentence for each kind of unusable file."""

import json
import subprocess

import numpy as np
import pytest
import safetensors
import safetensors.numpy

CONTEXT = {
    "model": "a <model>",
    "family": "llama",
    "shape": {"layers": 1, "width": 4, "query_width": 6, "key_width": 2, "vocabulary": 9},
    "weight_format": "bf16",
    "kv_type": "f32",
    "qk_norm": True,
    "computed_by": "transformers",
    "version": "5.0.0",
    "source": "0123",
}
PLAIN = {"name": "plain", "text": 'é "\0\n🙂', "cut": True, "tokens": [0, 8, 3], "chosen": [0, 2]}
CHAT = {"name": "chat", "text": "t", "cut": False, "chat": [{"role": "user"}], "tokens": [1, 2], "chosen": [1]}
EXTENTS = {"embedding": (5, 4), "logits": (3, 9), "layers.0.q": (3, 6), "layers.0.k": (3, 2), "layers.0.output": (5, 4)}
TAPS = {
    name: np.random.default_rng(len(name)).normal(size=extent).astype(np.float32) for name, extent in EXTENTS.items()
}


def trace_bytes(taps=TAPS, **changes):
    fields = {"assay_trace": "1", "context": CONTEXT, "probes": [PLAIN, CHAT]} | changes
    metadata = {key: value if isinstance(value, str) else json.dumps(value) for key, value in fields.items()}
    return safetensors.numpy.save(taps, metadata)


@pytest.fixture
def copy(programs, tmp_path):
    def run(content):
        (tmp_path / "in").write_bytes(content)
        command = [programs / "probes_tool", "copy", tmp_path / "in", tmp_path / "out"]
        return subprocess.run(command, capture_output=True, encoding="utf-8")

    return run


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_trace_is_read_and_written_as_safetensors_does(dtype, copy, tmp_path):
    taps = {name: values.astype(dtype) for name, values in TAPS.items()}
    taps["logits"][1, :3] = [np.nan, np.inf, -0.0]
    done = copy(
        trace_bytes(taps | {"later": np.ones(3, np.int64)}, unknown="kept for later", context=CONTEXT | {"new": 1})
    )
    assert done.returncode == 0, done.stderr
    with safetensors.safe_open(tmp_path / "out", "np") as file:
        stored = {key: json.loads(text) for key, text in file.metadata().items()}
        assert stored == {"assay_trace": 1, "context": CONTEXT, "probes": [PLAIN, CHAT]}
        assert set(file.keys()) == set(taps)
        for name, values in taps.items():
            assert file.get_tensor(name).shape == values.shape
            assert file.get_tensor(name).tobytes() == values.astype(np.float32).tobytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


UNUSABLE = {
    "empty": (b"", "it has no header"),
    "cut in the header": (trace_bytes()[:100], "its header is too long"),
    "cut in the values": (trace_bytes()[:-1], "runs past its end"),
    "with more bytes": (trace_bytes() + b"\n", "bytes after its last tensor"),
    "text": (b"Some notes about a model.\n", "is not a whole trace"),
    "weights": (safetensors.numpy.save(TAPS, {"format": "pt"}), "some other safetensors file"),
    "newer": (trace_bytes(assay_trace="2", context="?"), 'version "2", and this Assay reads version 1'),
    "no JSON": (trace_bytes(context="{"), "malformed"),
    "no shape": (trace_bytes(context=CONTEXT | {"shape": None}), "malformed"),
    "no probes": (trace_bytes({}, probes=[]), "it has no probes"),
    "a probe that is a number": (trace_bytes(probes=[1]), "malformed"),
    "nested": (trace_bytes(probes="[" * 100 + "]" * 100), "nested too deeply"),
    "a chat that is text": (trace_bytes(probes=[PLAIN, CHAT | {"chat": "hi"}]), "is no list"),
    "a tap of another shape": (trace_bytes(TAPS | {"layers.0.k": TAPS["layers.0.q"]}), '"layers.0.k" does not have'),
    "a tap of doubles": (trace_bytes(TAPS | {"logits": np.ones((3, 9))}), '"logits" has the type "F64"'),
} | {
    f"{key} {values}": (trace_bytes(probes=[PLAIN | {key: values}, CHAT]), 'the probe "plain" has tokens or positions')
    for key, cases in {
        "tokens": ([], [0, 9, 3], [0, -1, 3], [0, 1.5, 3], [0, 2**32, 3]),
        "chosen": ([0, 3], [2, 0], [1, 1], [0, 1.5]),
    }.items()
    for values in cases
}


@pytest.mark.parametrize("case", UNUSABLE)
def test_an_unusable_file_gets_one_sentence(case, copy, tmp_path):
    content, cause = UNUSABLE[case]
    done = copy(content)
    assert done.returncode == 2
    assert done.stderr.startswith(str(tmp_path / "in"))
    assert cause in done.stderr
    assert done.stderr.endswith(".")
    assert done.stderr.isprintable()
    assert not (tmp_path / "out").exists()
