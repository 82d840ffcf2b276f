"""Streams completions from an OpenAI server and notes when each token came. A failure is a result, never raised."""

import http.client
import json
import threading
import time
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

SILENCE_SECONDS = 900


@dataclass(frozen=True)
class Request:
    prompt: Sequence[int]
    answer_tokens: int
    fields: Mapping[str, Any] = field(default_factory=dict)  # Further members of the body.


@dataclass
class Answer:
    sent: float = 0
    arrivals: list[float] = field(default_factory=list)  # One for each token that the stream showed.
    tokens: int = 0  # The server's own count where it gives one, which includes tokens that it held back.
    text: str = ""
    logprobs: list[float] = field(default_factory=list)
    finished: bool = False
    failure: str | None = None
    begun: threading.Event = field(default_factory=threading.Event)  # Set at the first token, or else at the end.

    def add(self, chunk: Mapping[str, Any], now: float) -> None:
        if "error" in chunk:
            raise ValueError(json.dumps(chunk["error"]))
        for choice in chunk.get("choices", []):
            logprobs = choice.get("logprobs") or {}
            # llama-server answers in the shape of a chat's logprobs.
            values = logprobs.get("token_logprobs") or [entry["logprob"] for entry in logprobs.get("content") or []]
            self.finished = bool(choice.get("finish_reason"))
            count = len(values) or int(bool(choice["text"]) or not self.finished)
            self.arrivals += [now] * count
            self.tokens += count
            self.text += choice["text"]
            self.logprobs += values
        if chunk.get("usage"):
            self.tokens = chunk["usage"]["completion_tokens"]

    def read(self, lines: Iterable[bytes], wanted: int, leave: threading.Event | None = None) -> None:
        """Raises ValueError unless all `wanted` tokens come, or `leave` is set and one more token has come."""
        for line in lines:
            if not line.startswith(b"data:") or line[5:].strip() == b"[DONE]":
                continue
            leaving = leave is not None and leave.is_set()
            self.add(json.loads(line[5:]), time.perf_counter())
            if self.arrivals:
                self.begun.set()
            if leaving:
                return
        if not (self.finished and self.arrivals and self.tokens == wanted):
            raise ValueError(f"the stream ended after {self.tokens} of {wanted} tokens")


@dataclass(frozen=True)
class Client:
    url: str  # With or without "/v1".
    model: str | None = None

    def connect(self) -> http.client.HTTPConnection:
        address = urllib.parse.urlsplit(self.url)
        kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        return kind(address.netloc, timeout=SILENCE_SECONDS)

    def body(self, request: Request) -> dict[str, Any]:
        return {
            **({"model": self.model} if self.model else {}),
            "prompt": request.prompt,
            "max_tokens": request.answer_tokens,
            "ignore_eos": True,
            "temperature": 0,
            # The chosen token's logprob makes a server send a chunk even for a token that has no text.
            "logprobs": 0,
            "stream": True,
            "stream_options": {"include_usage": True},
            **request.fields,
        }

    def complete(self, request: Request, answer: Answer | None = None, leave: threading.Event | None = None) -> Answer:
        """Pass `answer` to watch it fill from another thread."""
        answer = answer or Answer()
        path = urllib.parse.urlsplit(self.url).path.rstrip("/").removesuffix("/v1") + "/v1/completions"
        body = json.dumps(self.body(request)).encode()
        connection = self.connect()
        answer.sent = time.perf_counter()
        try:
            connection.request("POST", path, body, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                if response.status != 200:
                    raise ValueError(f"status {response.status}: {response.read(300).decode(errors='replace')}")
                answer.read(response, request.answer_tokens, leave)
        except (OSError, http.client.HTTPException, ValueError, KeyError) as error:
            answer.failure = str(error) or type(error).__name__
        finally:
            connection.close()
            answer.begun.set()
        return answer

    def complete_together(self, requests: Sequence[Request]) -> list[Answer]:
        with ThreadPoolExecutor(len(requests)) as threads:
            return list(threads.map(self.complete, requests))
