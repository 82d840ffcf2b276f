"""The whole program on real models: its answers are right, exact under any load, and small in memory."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
PROMPTS = [
    "The capital of France is",
    'def fibonacci(n):\n    """Return the nth Fibonacci number."""\n',
    "東京は日本の首都です。 Tokyo is",
    "In 1969, 3 astronauts flew 384,400 km to the Moon 🚀 and",
    "Once upon a time, in a village at the edge of a great forest, there lived a clockmaker who",
]


def complete(server, **request):
    status, body = server.call("/v1/completions", {"ignore_eos": True, **request})
    assert status == 200, body
    return body["choices"][0]


def spelling(token):
    """A token of a response as a byte-level vocabulary spells it, which tells one id from every other."""
    raw = bytes.fromhex(token[6:].replace("\\x", "")) if token.startswith("bytes:") else token.encode()
    return "".join(bytes_to_unicode()[byte] for byte in raw)


@pytest.mark.parametrize("name", [GPT2, SMOL])
def test_greedy_tokens_in_f32_equal_those_of_transformers(serve, real_model, name):
    folder = real_model(name)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    oracle = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    oracle.generation_config.eos_token_id = None
    with serve(folder, "--kv-type", "f32") as server:
        for prompt in PROMPTS:
            ids = tokenizer(prompt, return_tensors="pt")
            expected = oracle.generate(**ids, do_sample=False, max_new_tokens=64)[0, ids.input_ids.shape[1] :].tolist()
            assert len(expected) == 64
            answer = complete(server, prompt=prompt, temperature=0, max_tokens=64, logprobs=0)
            assert [spelling(token) for token in answer["logprobs"]["tokens"]] == tokenizer.convert_ids_to_tokens(
                expected
            )


@pytest.mark.parametrize(("name", "quant"), [(GPT2, []), (SMOL, ["--quant", "q8_0"]), (SMOL, ["--quant", "q4_0"])])
def test_an_answer_is_that_of_a_lone_cold_run_under_any_load(serve, real_model, name, quant):
    folder = real_model(name)
    requests = [
        {
            "prompt": PROMPTS[4] * (index % 3) + PROMPTS[index % 5],
            "max_tokens": 36 if index % 4 == 0 else 6,
            "logprobs": 3,
            "seed": index,
            "temperature": index % 2,
        }
        for index in range(16)
    ]

    def crowd(server, some=requests):
        with ThreadPoolExecutor(len(some)) as pool:
            return list(pool.map(lambda request: complete(server, **request), some))

    def total(server, what):
        return sum(map(int, re.findall(what, server.log())))

    with serve(folder, *quant, "--threads", 1) as server:
        alone = [complete(server, **request, cache_salt=str(request["seed"])) for request in requests]
        assert total(server, r"(\d+) cached") == 0
    assert len({str(answer) for answer in alone}) > 12

    with serve(folder, *quant, "--threads", 2) as server:
        assert crowd(server) == alone
        shared = total(server, r"(\d+) cached")
        assert crowd(server) == alone
        assert total(server, r"(\d+) cached") > 2 * shared > 0
    for chunk in (1, 7):
        with serve(folder, *quant, "--batch-tokens", chunk) as server:
            assert crowd(server, requests[1:4]) == alone[1:4]
    with serve(folder, *quant, "--kv-tokens", 160) as server:
        # Whether a crowd runs the pool dry depends on the order in which it arrives, so each has another.
        for attempt in range(8):
            order = [4 * ((attempt + index) % 4) if attempt % 2 == 0 else 0 for index in range(8)]
            apart = [requests[each] | {"cache_salt": f"{attempt}.{index}"} for index, each in enumerate(order)]
            assert crowd(server, apart) == [alone[each] for each in order]
            if total(server, r"paused (\d+)") > 0:
                break
        assert total(server, r"paused (\d+)") > 0


def test_every_instruction_set_gives_the_scalar_bits_on_a_real_model(serve, refusal, real_model):
    folder = real_model(GPT2)
    offered = re.search(r"choose one of (.*)\.", refusal("bench", folder, "--isa", "mmx"))[1].split(", ")
    answers = {}
    for isa in offered:
        with serve(folder, "--quant", "q4_0", "--isa", isa) as server:
            assert f"cpu ({isa}," in server.log()
            answers[isa] = complete(server, prompt=PROMPTS[0], max_tokens=6, logprobs=20, seed=1)
    assert all(answer == answers["scalar"] for answer in answers.values())


@pytest.mark.parametrize(("name", "flags"), [(GPT2, []), (SMOL, []), (SMOL, ["--quant", "q4_0"])])
def test_memory_is_the_weights_once_and_the_pages_in_use(serve, real_model, name, flags):
    with serve(real_model(name), *flags) as server:
        for _ in range(3):
            complete(server, prompt=list(range(600)), max_tokens=8)
        weights = int(re.search(r"Weights: +(\d+) MB", server.log())[1]) * 1e6
        peak = int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{server.process.pid}/status").read_text())[1]) * 1024
    kv_bytes_per_token = {GPT2: 12 * 2 * 768 * 2, SMOL: 30 * 2 * 192 * 2}[name]
    assert weights < {GPT2: 124.5e6 * 4, SMOL: 135e6 * 2}[name], "a tied embedding counts once"
    assert peak <= 1.1 * weights + 608 * kv_bytes_per_token + 100e6
