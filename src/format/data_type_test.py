"""The number formats, against the gguf package."""

import subprocess

import gguf
import numpy as np
import pytest


@pytest.fixture
def convert(programs, tmp_path):
    def run(direction, name, array):
        (tmp_path / "input").write_bytes(array.tobytes())
        command = [programs / "data_type_tool", direction, name, tmp_path / "input"]
        return subprocess.run(command, check=True, capture_output=True).stdout

    return run


def awkward_blocks():
    random = np.random.default_rng(1)
    halves = np.arange(-127, 129).reshape(-1, 32) - 0.5
    halves[:, 0] = 127  # The Q8_0 scale is then 1, so every other value is a tie.
    below_halves = np.nextafter(halves.astype(np.float32), np.float32(0))
    below_halves[:, 0] = 127
    return np.concatenate(
        [
            random.normal(size=(2000, 32)) * 10.0 ** random.integers(-12, 5, size=(2000, 1)),
            random.integers(-16, 17, size=(200, 32)) / 2,  # Ties, and largest values of both signs.
            halves,
            below_halves,
            np.zeros((1, 32)),
            -np.zeros((1, 32)),
        ]
    ).astype(np.float32)


@pytest.mark.parametrize("name", ["f32", "f16", "bf16", "q8_0", "q4_0", "q6_k"])
def test_any_bytes_decode_as_in_gguf(convert, name):
    kind = gguf.GGMLQuantizationType[name.upper()]
    stored = np.random.default_rng(2).integers(0, 256, size=2000 * gguf.GGML_QUANT_SIZES[kind][1], dtype=np.uint8)
    if name in ("f16", "bf16"):
        stored = np.arange(1 << 16, dtype=np.uint16).view(np.uint8)
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(stored, kind)
    actual = np.frombuffer(convert("decode", name, stored), np.float32)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), ~numbers)
    np.testing.assert_array_equal(actual[numbers].view(np.uint32), expected[numbers].view(np.uint32))


@pytest.mark.parametrize("name", ["f32", "f16", "bf16", "q8_0", "q4_0"])
def test_encoding_gives_the_bytes_of_gguf(convert, name):
    values = awkward_blocks()
    with np.errstate(over="ignore"):
        expected = gguf.quantize(values, gguf.GGMLQuantizationType[name.upper()])
    np.testing.assert_array_equal(
        np.frombuffer(convert("encode", name, values), np.uint8), expected.view(np.uint8).ravel()
    )


@pytest.mark.parametrize(("name", "dropped_bits"), [("f16", 13), ("bf16", 16)])
def test_narrowing_rounds_at_and_around_every_tie(convert, name, dropped_bits):
    steps = np.arange(1 << (33 - dropped_bits), dtype=np.uint32) << (dropped_bits - 1)
    values = np.concatenate([steps - 1, steps, steps + 1]).view(np.float32)
    values = values[~np.isnan(values)]
    with np.errstate(over="ignore"):
        expected = gguf.quantize(values, gguf.GGMLQuantizationType[name.upper()])
    np.testing.assert_array_equal(np.frombuffer(convert("encode", name, values), np.uint16), expected.view(np.uint16))


@pytest.mark.parametrize("name", ["f16", "bf16", "q8_0", "q4_0"])
def test_nan_and_infinity_stay_visible_and_tiny_values_become_zero(convert, name):
    values = np.ones((4, 32), np.float32)
    values[:3, 5] = np.nan, np.inf, -np.inf
    values[3] = 1e-42
    stored = np.frombuffer(convert("encode", name, values), np.uint8)
    again = np.frombuffer(convert("decode", name, stored), np.float32).reshape(4, 32)
    assert not np.isfinite(again[:3, 5]).any()
    assert not again[3].any()
