"""The loads that bench/load.py puts on a server, and the figures that each gives. Times are in seconds."""

import itertools
import math
import random
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from bench.load_client import Answer, Client, Request

# A figure that no answer supports is left out.
Figures = dict[str, float]
Outcome = tuple[list[Answer], Figures]

# Every vocabulary has these ids, and in most they are ASCII characters. Stray bytes in a prompt lead to stray bytes in
# the answer, which llama-server holds back or fails on.
TOKEN_IDS = range(40, 90)


@dataclass(frozen=True)
class Sizes:
    clients: int = field(default=16, metadata={"help": "requests at once"})
    prompt_tokens: int = field(default=128, metadata={"help": "an ordinary prompt"})
    answer_tokens: int = field(default=64, metadata={"help": "an ordinary answer"})
    long_tokens: int = field(default=2000, metadata={"help": "the long prompt"})
    streams: int = field(default=4, metadata={"help": "streams that the long prompt interrupts"})
    stream_tokens: int = field(default=1024, metadata={"help": "the most that one of those streams makes"})
    prefix_tokens: int = field(default=1000, metadata={"help": "the shared prefix"})
    suffix_tokens: int = field(default=16, metadata={"help": "what each client adds to that prefix"})
    pool_tokens: int = field(default=2048, metadata={"help": "the KV pool that the server was given, for overload"})
    repeats: int = field(default=100, metadata={"help": "times that the same prompt is sent"})


def prompt(chance: random.Random, length: int) -> list[int]:
    return chance.choices(TOKEN_IDS, k=length)


def spread(name: str, values: Sequence[float]) -> Figures:
    if not values:
        return {}
    ordered = sorted(values)
    p99 = ordered[math.ceil(0.99 * len(ordered)) - 1]
    return {f"{name}_median": statistics.median(ordered), f"{name}_p99": p99, f"{name}_worst": ordered[-1]}


def gaps(answers: Sequence[Answer], since: float = -math.inf) -> list[float]:
    return [late - early for answer in answers for early, late in itertools.pairwise(answer.arrivals) if late > since]


def timings(answers: Sequence[Answer]) -> Figures:
    """Of the answers that did not fail. `unseen_tokens` had no chunk of their own, so a gap may span several."""
    good = [answer for answer in answers if not answer.failure]
    if not good:
        return {}
    seconds = max(answer.arrivals[-1] for answer in good) - min(answer.sent for answer in answers)
    return {
        "tokens_per_second": sum(answer.tokens for answer in good) / seconds,
        **spread("first_token", [answer.arrivals[0] - answer.sent for answer in good]),
        **spread("gap", gaps(good)),
        "unseen_tokens": sum(answer.tokens - len(answer.arrivals) for answer in good),
    }


def throughput(client: Client, sizes: Sizes, chance: random.Random) -> Outcome:
    """Many clients at once, each with a prompt of its own."""
    requests = [Request(prompt(chance, sizes.prompt_tokens), sizes.answer_tokens) for _ in range(sizes.clients)]
    answers = client.complete_together(requests)
    return answers, timings(answers)


def prefill(client: Client, sizes: Sizes, chance: random.Random) -> Outcome:
    """A lone long prompt, timed to its first token."""
    # Several tokens, since a server may show nothing of an answer that is only part of a character.
    answer = client.complete(Request(prompt(chance, sizes.long_tokens), 4))
    if answer.failure:
        return [answer], {}
    seconds = answer.arrivals[0] - answer.sent
    return [answer], {"prompt_tokens_per_second": sizes.long_tokens / seconds, "first_token": seconds}


def interruption(client: Client, sizes: Sizes, chance: random.Random) -> Outcome:
    """The gaps in running streams, from the arrival of a long prompt until it has answered."""
    streams = [Answer() for _ in range(sizes.streams)]
    leave = threading.Event()
    with ThreadPoolExecutor(sizes.streams) as threads:
        try:
            for stream in streams:
                request = Request(prompt(chance, sizes.prompt_tokens), sizes.stream_tokens)
                threads.submit(client.complete, request, stream, leave)
            for stream in streams:
                stream.begun.wait()
            [long], figures = prefill(client, sizes, chance)
        finally:
            leave.set()
    for stream in streams:
        if not (stream.failure or long.failure) and stream.arrivals[-1] < long.arrivals[0]:
            stream.failure = "the stream ended before the long prompt answered; raise --stream-tokens"
    return [*streams, long], spread("gap", gaps(streams, since=long.sent)) | figures


def prefix(client: Client, sizes: Sizes, chance: random.Random) -> Outcome:
    """Many clients at once, whose prompts share a prefix that the server has not seen."""
    shared = prompt(chance, sizes.prefix_tokens)
    prompts = [shared + prompt(chance, sizes.suffix_tokens) for _ in range(sizes.clients)]
    answers = client.complete_together([Request(tokens, sizes.answer_tokens) for tokens in prompts])
    if any(answer.failure for answer in answers):
        return answers, timings(answers)
    last = max(answer.arrivals[0] for answer in answers) - min(answer.sent for answer in answers)
    return answers, {"last_first_token": last} | timings(answers)


def overload(client: Client, sizes: Sizes, chance: random.Random) -> Outcome:
    """Requests that together need four times the KV pool, half of it for answers; then each again, alone and cold."""
    half = math.ceil(2 * sizes.pool_tokens / sizes.clients)
    requests = [Request(prompt(chance, half), half, {"logprobs": 1}) for _ in range(sizes.clients)]
    answers = client.complete_together(requests)
    pairs = []
    for request, answer in zip(requests, answers, strict=True):
        if not answer.failure:
            # A new salt misses the cache of Assay and vLLM; `cache_prompt` turns off llama-server's.
            cold = {**request.fields, "cache_salt": str(time.time_ns()), "cache_prompt": False}
            pairs.append((answer, client.complete(Request(request.prompt, half, cold))))
    same = [(crowded, lone) for crowded, lone in pairs if not lone.failure and crowded.text == lone.text]
    figures: Figures = {
        "completed": len(pairs),
        "same_text_as_alone": len(same),
        "same_logprobs_as_alone": sum(bool(lone.logprobs) and lone.logprobs == other.logprobs for other, lone in same),
    }
    return answers + [lone for _, lone in pairs], figures | timings(answers)


def repeatability(client: Client, sizes: Sizes, chance: random.Random) -> Outcome:
    """One seeded request many times, in crowds of random size among requests of random length."""
    sampling = {"temperature": 0.8, "seed": chance.randrange(2**31), "logprobs": 1}
    probe = Request(prompt(chance, sizes.prompt_tokens), sizes.answer_tokens, sampling)
    requests = [probe] * sizes.repeats
    for _ in range(sizes.repeats):
        tokens = prompt(chance, chance.randint(1, sizes.prompt_tokens))
        requests.append(Request(tokens, chance.randint(min(4, sizes.answer_tokens), sizes.answer_tokens)))
    chance.shuffle(requests)
    answers: list[Answer] = []
    while waiting := requests[len(answers) :]:
        answers += client.complete_together(waiting[: chance.randint(1, sizes.clients)])
    probes = [answer for request, answer in zip(requests, answers, strict=True) if request is probe]
    for answer in probes:
        if not (answer.failure or answer.logprobs):
            answer.failure = "the answer has no logprobs"
    good = [answer for answer in probes if not answer.failure]
    return answers, {
        "completed": len(good),
        "distinct_results": len({(answer.text, *answer.logprobs) for answer in good}),
        "distinct_texts": len({answer.text for answer in good}),
    }


SCENARIOS: dict[str, Callable[[Client, Sizes, random.Random], Outcome]] = {
    scenario.__name__: scenario for scenario in (throughput, prefill, interruption, prefix, overload, repeatability)
}
