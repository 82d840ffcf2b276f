#!/usr/bin/env python3
"""Time the CUDA back end on the Qwen3-8B shape, beside the GPU's bandwidth, cuBLAS and transformers.

scripts/gpu-check builds the tool that this takes, and runs it. Peers that are not installed are reported as not run.
"""

import argparse
import importlib.util
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

LAYERS, WIDTH, INNER, HEADS, KV_HEADS, HEAD_WIDTH, VOCABULARY = 36, 4096, 12288, 32, 8, 128, 151936
CONTEXT, PROMPT = 512, 2048
# Rows and columns, with Q, K and V stacked, and the MLP's gate on its other half, as Assay has them.
PRODUCTS = [
    ((HEADS + 2 * KV_HEADS) * HEAD_WIDTH, WIDTH),
    (WIDTH, HEADS * HEAD_WIDTH),
    (2 * INNER, WIDTH),
    (WIDTH, INNER),
]


def median_seconds(run: Callable[[], object], runs: int) -> float:
    import torch

    seconds = []
    for _ in range(runs + 2):
        torch.cuda.synchronize()
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[2:])


def bandwidth() -> float:
    """Bytes a second: the better of a copy, which reads and writes, and a sum, which only reads."""
    import torch

    source = torch.randn(1 << 31, device="cuda")
    target = torch.empty_like(source)
    size: int = source.nbytes
    return max(2 * size / median_seconds(lambda: target.copy_(source), 9), size / median_seconds(source.sum, 9))


def cublas_seconds() -> float:
    """The products of one prefill, and nothing else."""
    import torch

    def noise(*shape: int) -> Any:
        return torch.randn(shape, device="cuda", dtype=torch.bfloat16)

    pairs = [(noise(PROMPT, columns), noise(rows, columns) / columns**0.5) for rows, columns in PRODUCTS]

    def run() -> None:
        for tokens, weights in pairs * LAYERS:
            torch.nn.functional.linear(tokens, weights)

    return median_seconds(run, 9)


def transformers_seconds() -> float:
    """One greedy step, with its default attention and cache."""
    import torch
    from transformers import AutoModelForCausalLM, Qwen3Config

    config = Qwen3Config(
        num_hidden_layers=LAYERS,
        hidden_size=WIDTH,
        intermediate_size=INNER,
        num_attention_heads=HEADS,
        num_key_value_heads=KV_HEADS,
        head_dim=HEAD_WIDTH,
        vocab_size=VOCABULARY,
        tie_word_embeddings=True,
    )
    with torch.device("cuda"), torch.inference_mode():
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        cache = model(torch.randint(VOCABULARY, (1, CONTEXT))).past_key_values
        token = torch.zeros((1, 1), dtype=torch.long)

        def step() -> None:
            model(token, past_key_values=cache).logits.argmax().item()
            cache.crop(-1)  # A new length would make cuDNN plan its attention afresh.

        return median_seconds(step, 31)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", help="the path of gpu_bench_tool")
    tool = parser.parse_args().tool

    kinds = ("bf16", "q8_0", "q4_0", "q4_k")
    runs = {kind: json.loads(subprocess.check_output([tool, "steps", kind])) for kind in kinds}
    ours = runs["bf16"]
    print(f"{ours['backend']}, tokens a second")
    for kind, run in runs.items():
        decode = ", ".join(f"{streams}: {int(streams) / each:.0f}" for streams, each in run["decode_seconds"].items())
        print(f"  {kind}: prefill {PROMPT / run['prefill_seconds']:.0f}; decode by streams {decode}")
    alone = ours["decode_seconds"]["1"]
    print(f"64 streams: {64 * alone / ours['decode_seconds']['64']:.1f} times one stream")

    if importlib.util.find_spec("torch") is None:
        print("bandwidth, cuBLAS and transformers: NOT RUN, since PyTorch is not installed")
        return
    limit, read = bandwidth(), (ours["weight_bytes"] + ours["kv_bytes"]) / alone
    print(f"one stream: {read / 1e9:.0f} GB/s, {read / limit:.0%} of the measured {limit / 1e9:.0f} GB/s")
    teraflop = 2 * PROMPT * LAYERS * sum(rows * columns for rows, columns in PRODUCTS) / 1e12
    rate, peer = teraflop / ours["prefill_seconds"], teraflop / cublas_seconds()
    print(f"prefill: {rate:.0f} TFLOP/s of products, {rate / peer:.0%} of cuBLAS's {peer:.0f}")
    if importlib.util.find_spec("transformers") is None:
        print("transformers: NOT RUN, since it is not installed")
        return
    step = transformers_seconds()
    print(f"one stream: {step / alone:.1f} times transformers' {1 / step:.1f} tokens a second")


if __name__ == "__main__":
    main()
