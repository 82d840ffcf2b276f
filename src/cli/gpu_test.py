"""The commands on a real GPU, where it is the default device. Skipped on a machine that has none."""

import json
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy

from src.model.tiny_embedders import write_embedder
from src.train.peft_oracle import chat, write_rows

FAMILIES = [
    "llama",
    "mistral",
    "qwen2-window",
    "qwen3",
    "qwen3-moe",
    "qwen3.5",
    "qwen3.5-moe",
    "gemma3",
    "phi3",
    "gpt2",
]
SAMPLED = {"prompt": "the inner ", "max_tokens": 150, "ignore_eos": True, "seed": 3}


@pytest.fixture(scope="module")
def gpu(assay):
    found = json.loads(assay("doctor", "--json").stdout)["gpu"]
    if found["name"] is None:
        assert not os.environ.get("ASSAY_REQUIRE_GPU"), found["problem"]
        pytest.skip(found["problem"])


@pytest.fixture(autouse=True)
def default_device(gpu, monkeypatch):
    monkeypatch.delenv("ASSAY_DEVICE")


def complete(server, **request):
    status, body = server.call("/v1/completions", request)
    assert status == 200, body
    return body


@pytest.mark.parametrize(
    ("name", "flags"),
    [(name, []) for name in FAMILIES] + [("llama-wide", ["--quant", "q4_k"]), ("qwen3", ["--kv-type", "q8_0"])],
)
def test_each_family_is_certified_against_transformers(certify, tiny, name, flags):
    assert certify(tiny(name), "--device", "cuda", "--python", sys.executable, *flags)["verdict"] == "certified"


@pytest.mark.parametrize("name", ["llama", "qwen3.5-moe", "gemma3"])
def test_an_answer_is_the_same_alone_and_in_a_crowd(serve, tiny, name):
    chance = random.Random(1)
    requests = [
        SAMPLED
        | {"prompt": "".join(chance.choices("the inner ", k=chance.randint(1, 300))), "temperature": i % 2}
        | ({"logprobs": 2} if i % 3 == 0 else {})
        for i in range(24)
    ]
    with serve(tiny(name), "--speculate", "off", "--lanes", 1) as server:
        assert "Device:   cuda" in server.log()
        alone = [complete(server, **request)["choices"] for request in requests]
    with serve(tiny(name), "--kv-tokens", 2048, "--batch-tokens", 100) as server, ThreadPoolExecutor(24) as clients:
        assert list(clients.map(lambda request: complete(server, **request)["choices"], requests)) == alone


@pytest.mark.parametrize(("device", "other"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_receipt_is_exact_on_its_own_device_and_close_on_the_other(assay, serve, tiny, device, other):
    with serve(tiny("llama"), "--device", device) as server:
        answer = json.dumps(complete(server, **SAMPLED, receipt=True))

    def verdict(*flags):
        return json.loads(assay("verify", "-", "--model", tiny("llama"), "--json", *flags, stdin=answer).stdout)[
            "verdict"
        ]

    assert (verdict(), verdict("--device", other)) == ("exact", "close")


def test_training_repeats_itself_and_its_adapter_is_served_as_on_the_cpu(assay, serve, tiny, tmp_path):
    data = write_rows(tmp_path / "data.jsonl", [chat("abc" * count, "ABC" * count) for count in range(1, 17)])

    def train(name, *flags):
        assay("train", tiny("llama"), "--data", data, "-o", tmp_path / name, "--batch", 4, "--lr", 0.003, *flags)
        weights = safetensors.numpy.load_file(tmp_path / name / "adapter_model.safetensors")
        return np.concatenate([values.ravel() for key, values in sorted(weights.items()) if "lora_B" in key])

    def logprobs(model, *flags):
        with serve(tiny("llama"), "--lora", tmp_path / "gpu", *flags) as server:
            scored = complete(server, model=model, prompt="abcabc ABCABC", max_tokens=0, echo=True, logprobs=0)
        return np.array(scored["choices"][0]["logprobs"]["token_logprobs"][1:])

    learned, on_cpu = train("gpu"), train("cpu", "--device", "cpu")
    assert np.array_equal(train("again", "--recompute"), learned)
    assert 0 < np.linalg.norm(learned - on_cpu) < 0.1 * np.linalg.norm(on_cpu)
    expected = logprobs("gpu", "--device", "cpu")
    assert np.abs(logprobs("gpu") - expected).max() < 0.1 * np.abs(logprobs(None) - expected).max()


def test_a_run_resumes_on_its_own_device_unless_it_is_moved(assay, refusal, tiny, tmp_path):
    data = write_rows(tmp_path / "data.jsonl", [chat("abc", "ABC")] * 4)
    train = ["train", tiny("llama"), "--data", data, "-o", tmp_path / "out", "--val-split", 0]
    assay(*train, "--device", "cpu")
    assert "Back end: cpu" in assay(*train, "--resume").stderr
    assay(*train, "--force")
    assert "--device cpu" in refusal(*train, "--resume", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert "moves to another device" in assay(*train, "--resume", "--device", "cpu").stderr


def test_embeddings_are_close_to_the_cpus(serve, tmp_path):
    def embed(*flags):
        with serve(model, *flags) as server:
            _, body = server.call("/v1/embeddings", {"input": ["the ore", "gold and silver " * 5]})
        return np.array([item["embedding"] for item in body["data"]])

    model = write_embedder("bert", tmp_path)
    expected = embed("--device", "cpu")
    assert 0 < np.linalg.norm(embed() - expected) < 5e-3 * np.linalg.norm(expected)


def test_what_the_gpu_cannot_take_goes_to_the_cpu_with_the_reason(assay, refusal, tiny):
    command = ["bench", tiny("llama"), "--prefill", 1, "--decode", 0, "--no-limits", "--kv-type", "f32"]
    cause = refusal(*command, "--device", "cuda").removeprefix("assay: ").split(";")[0]
    assert f"cpu ({cause})" in assay(*command).stderr
