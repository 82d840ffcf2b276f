"""Embedding models from start-up to HTTP, against sentence-transformers, and the commands that must refuse them."""

import random
import shutil
import subprocess

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer

from src.model.gguf_writer import write_gguf
from src.model.tiny_embedders import MAX_SEQ_LENGTH, write_embedder, write_pooling_files

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["the", "ore", "Crucible", "weighs", "1849", "gold,", "and", "silver.", "café", "(fine)", "is", "it?"]
TEXTS = [" ".join(random.Random(count).choices(WORDS, k=count)) for count in [1, 24, *range(2, 22)]]


def embed(server, texts):
    status, body = server.call("/v1/embeddings", {"input": texts})
    assert status == 200, body
    return np.array([item["embedding"] for item in body["data"]], np.float32)


def reference(folder, texts):
    return SentenceTransformer(str(folder), device="cpu").encode(texts)


def worst_error(actual, expected):
    return np.max(np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return write_embedder("bert", tmp_path_factory.mktemp("bert"))


def test_mini_lm_gives_the_references_vectors_with_the_same_bits_alone(serve, real_model):
    folder = real_model(MINI_LM)
    hf_hub_download(MINI_LM, "1_Pooling/config.json", revision=folder.name)
    texts = [*TEXTS, "", "Ünïcode, 金の純度 and 🙂\ttoo.", "gold " * 254]
    with serve(folder) as server:
        together = embed(server, texts)
        assert all(np.array_equal(embed(server, text)[0], row) for text, row in zip(texts, together, strict=True))
        status, body = server.call("/v1/embeddings", {"input": "gold " * 255})
        assert (status, "256" in body["error"]["message"]) == (400, True)
        assert "384 wide, pooled by mean, of length 1" in server.log()
    assert np.allclose(np.linalg.norm(together, axis=1), 1, atol=1e-6)
    assert np.sum(together * reference(folder, texts), axis=1).min() >= 0.99999


@pytest.mark.parametrize(("family", "mode", "normalise"), [("bert", "cls", False), ("qwen3", "lasttoken", True)])
def test_a_model_as_sentence_transformers_saves_it_today(serve, tmp_path, family, mode, normalise):
    write_pooling_files(write_embedder(family, tmp_path / "older"), mode, normalise)
    SentenceTransformer(str(tmp_path / "older"), device="cpu").save(str(tmp_path / "saved"), create_model_card=False)
    # The steps are shorter than the longest input, which a decoder takes in chunks and an encoder whole.
    with serve(tmp_path / "saved", "--kv-type", "f32", "--batch-tokens", 32, "--lanes", 2) as server:
        together = embed(server, TEXTS)
        assert np.array_equal(embed(server, TEXTS[1])[0], together[1])
        assert f"Context:  {MAX_SEQ_LENGTH} tokens" in server.log()
        assert "chat template" not in server.log()
    assert worst_error(together, reference(tmp_path / "saved", TEXTS)) < 2e-5


def test_the_flag_stands_in_for_the_files_and_overrules_their_mode(serve, bert, tmp_path):
    bare = shutil.copytree(bert, tmp_path / "bare", ignore=shutil.ignore_patterns("modules.json"))
    other = shutil.copytree(bert, tmp_path / "other")
    write_pooling_files(other, "cls")
    expected = reference(bert, TEXTS)
    for folder in (bare, other):
        with serve(folder, "--pooling", "mean") as server:
            assert worst_error(embed(server, TEXTS), expected) < 2e-3


def test_a_decoder_with_pooling_files_can_still_write_text(serve, tiny_copy):
    folder = tiny_copy("llama")
    write_pooling_files(folder, "lasttoken")
    with serve(folder, "--pooling", "none") as server:
        assert server.call("/v1/completions", {"prompt": "the", "max_tokens": 1})[0] == 200


def test_llama_cpp_confirms_the_gguf_layout(serve, bert, llama_cpp, tmp_path):
    file = write_gguf(bert, tmp_path / "model.gguf", extra_keys={"bert.pooling_type": 1})
    # Through a file, since on a busy machine llama.cpp can exit before it has printed.
    command = [llama_cpp / "llama-debug", "-m", file, "-p", TEXTS[1], "-t", "1", "--embedding", "--save-logits"]
    subprocess.run([*command, "--logits-output-dir", tmp_path], check=True, capture_output=True)
    theirs = np.fromfile(tmp_path / "llamacpp-model-embeddings.bin", np.float32)[None]
    with serve(file) as server:
        assert worst_error(embed(server, TEXTS[1]), theirs) < 3e-3


def test_commands_that_need_logits_refuse_an_embedding_model(refusal, bert, tiny, tmp_path):
    for arguments in [
        ("chat", bert, "-p", "Hi"),
        ("bench", bert),
        ("certify", bert),
        ("record", bert, "-o", tmp_path / "trace"),
        ("serve", tiny("llama"), "--port", 0, "--speculate", bert),
    ]:
        assert "is an embedding model, which only `assay serve` runs" in refusal(*arguments)
    assert "drop --speculate" in refusal("serve", bert, "--port", 0, "--speculate", tiny("llama"))
