import json
import random
import re
import subprocess

import pytest
import tokenizers
import torch
import transformers

from src.model.gguf_writer import write_gguf
from src.model.tiny_checkpoints import write_checkpoint

WORDS = ["the", "inner", "on", "a", "naïve", "日本", "<|im_end|>", "then\n", "her,", "\n\n"]
TEXT = " ".join(random.Random(0).choices(WORDS, k=80))


@pytest.fixture(scope="module")
def text_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_bytes(TEXT.encode())
    return path


@pytest.fixture(scope="module")
def score(assay):
    def run(model, path, *flags):
        done = assay("bench", model, "--perplexity", path, "--kv-type", "f32", "--threads", 1, "--json", *flags)
        return json.loads(done.stdout)["perplexity"]

    return run


def predictions(folder, chunk, bos=None):
    """transformers' log probabilities for the scored positions, and the tokens that follow those."""
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    tokens = torch.tensor(tokenizer.encode(TEXT).ids)
    chunks = tokens[: len(tokens) // chunk * chunk].view(-1, chunk)
    if bos is not None:
        chunks[:, 0] = bos
    with torch.no_grad():
        logits = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)(chunks).logits
    return logits[:, chunk // 2 : -1].double().log_softmax(-1).flatten(0, 1), chunks[:, chunk // 2 + 1 :].flatten()


def perplexity(logprobs, answers):
    return torch.nn.functional.nll_loss(logprobs, answers).exp().item()


@pytest.mark.parametrize(("chunk", "step"), [(3, 512), (75, 512), (75, 20)])
def test_it_equals_transformers(score, tiny, text_file, chunk, step):
    logprobs, answers = predictions(tiny("llama"), chunk)
    result = score(tiny("llama"), text_file, "--chunk", chunk, "--batch-tokens", step)
    assert result["perplexity"] == pytest.approx(perplexity(logprobs, answers), rel=1e-4)
    assert (result["tokens"], result["kl_divergence"], result["top_agreement"]) == (len(answers), None, None)


def test_each_chunk_starts_with_bos_if_the_model_uses_one(score, tiny_copy, text_file):
    folder = tiny_copy("llama")
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    bos = tokenizer.token_to_id("<|im_start|>")
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="<|im_start|> $A", special_tokens=[("<|im_start|>", bos)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    config = folder / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"bos_token": "<|im_start|>"}))
    expected = perplexity(*predictions(folder, 8, bos))
    assert score(folder, text_file, "--chunk", 8)["perplexity"] == pytest.approx(expected, rel=1e-4)


def test_it_equals_llama_perplexity(score, tiny, llama_cpp, text_file, tmp_path):
    model = write_gguf(tiny("llama"), tmp_path / "tiny.gguf")
    command = [llama_cpp / "llama-perplexity", "-m", model, "-f", text_file, "-c", "64", "-t", "1"]
    # On a busy machine, it can exit before its last lines are printed.
    outputs = (
        subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, errors="replace") for _ in range(30)
    )
    expected = next(float(found[1]) for output in outputs if (found := re.search(r"PPL = ([\d.]+)", output)))
    assert score(model, text_file, "--chunk", 64)["perplexity"] == pytest.approx(expected, rel=2e-3)


def test_the_divergence_is_from_the_base(score, tiny, text_file, tmp_path):
    base = write_checkpoint("llama", tmp_path, seed=1)
    (ours, answers), (theirs, _) = predictions(tiny("llama"), 75), predictions(base, 75)
    result = score(tiny("llama"), text_file, "--chunk", 75, "--base", base)
    assert result["kl_divergence"] == pytest.approx((theirs.exp() * (theirs - ours)).sum(-1).mean().item(), rel=1e-4)
    assert result["base_perplexity"] == pytest.approx(perplexity(theirs, answers), rel=1e-4)
    assert result["top_agreement"] == pytest.approx((ours.argmax(-1) == theirs.argmax(-1)).double().mean().item())


def test_the_base_is_loaded_as_stored(assay, score, tiny, text_file):
    flags = ["--chunk", 75, "--base", tiny("llama")]
    same = score(tiny("llama"), text_file, *flags)
    assert (same["kl_divergence"], same["top_agreement"]) == (0, 1)
    rounded = score(tiny("llama"), text_file, *flags, "--quant", "q4_0", "--kv-type", "f16")
    assert rounded["base_perplexity"] == same["perplexity"]
    assert rounded["kl_divergence"] > 0
    assert 0 < rounded["top_agreement"] < 1
    assert "KL divergence  0.000" in assay("bench", tiny("llama"), "--perplexity", text_file, *flags).stdout


def test_how_a_file_was_saved_changes_nothing(score, tiny, text_file, tmp_path):
    expected = score(tiny("llama"), text_file, "--chunk", 75)
    for saved in ["\ufeff" + TEXT.replace("\n", "\r\n"), TEXT.replace("\n", "\r")]:
        (tmp_path / "saved.txt").write_bytes(saved.encode())
        assert score(tiny("llama"), tmp_path / "saved.txt", "--chunk", 75) == expected


def test_a_bad_text_is_refused_with_its_cause(refusal, tiny, tmp_path):
    path = tmp_path / "bad.txt"
    for content, cause in [
        (b"", "has 0 tokens"),
        (b"xyz", "has 3 tokens, fewer than one chunk of 512"),
        ("one\nnaïve".encode("latin-1"), "not UTF-8 text on line 2"),
        (("a" * 600).encode("utf-16-le"), "not UTF-8"),
        (b"a" * 16_000_001, "limit of 16"),
    ]:
        path.write_bytes(content)
        assert cause in refusal("bench", tiny("llama"), "--perplexity", path)
    assert "Cannot read" in refusal("bench", tiny("llama"), "--perplexity", tmp_path)


def test_bad_flags_are_refused(refusal, tiny, tiny_copy, text_file):
    assert "--perplexity" in refusal("bench", tiny("llama"), "--base", tiny("llama"))
    assert "--chunk" in refusal("bench", tiny("llama"), "--perplexity", text_file, "--chunk", 2)
    assert "excludes" in refusal("bench", tiny("llama"), "--perplexity", text_file, "--streams", 4)
    assert "name is empty" in refusal("bench", tiny("llama"), "--perplexity", "")
    assert "requires --perplexity" in refusal("bench", tiny("llama"), "--chunk", 8)
    other = tiny_copy("llama") / "tokenizer.json"
    tokenizer = json.loads(other.read_text())
    tokenizer["model"]["merges"] = tokenizer["model"]["merges"][:1]
    other.write_text(json.dumps(tokenizer))
    flags = ["--perplexity", text_file, "--chunk", 75, "--base", other.parent]
    assert "another vocabulary or tokenizer" in refusal("bench", tiny("llama"), *flags)
