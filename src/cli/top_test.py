"""`assay top` off a terminal."""

import contextlib
import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture(scope="module")
def server(serve, tiny):
    with serve(tiny("llama"), "--threads=1", "--alias", "tiny\x1b[2J\x9b\nmodel") as running:
        running.call("/v1/completions", {"prompt": [1, 2, 3], "max_tokens": 4, "ignore_eos": True})
        yield running


@pytest.fixture
def closed_address():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


@contextlib.contextmanager
def answering(status, body):
    """Gives the URL of a server that is not Assay, and the headers of the requests that it gets."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as other:
        threading.Thread(target=other.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{other.server_port}", heard
        finally:
            other.shutdown()


@pytest.mark.parametrize("form", ["http://{}", "{}", "http://{}/", "{}/v1", "HTTP://user:word@{}/v1/?a#b"])
def test_the_summary(assay, server, form):
    summary = assay("top", form.format(server.url.removeprefix("http://"))).stdout
    assert f" at {server.url}, " in summary
    assert "State:    ready\nModel:    tiny[2J model (llama, " in summary
    assert "0 running, 0 waiting, 0 paused, 1 finished\nTokens:   3 in, 0 cached, 4 out" in summary


def test_json_is_the_status(assay, server):
    output = assay("top", server.url, "--json").stdout
    printed, served = json.loads(output), server.call("/v1/status")[1]
    assert output.removesuffix("\n").isprintable()
    assert printed.keys() == served.keys()
    assert (printed["totals"], printed["log"]) == (served["totals"], served["log"])


def test_this_machine_is_reached_without_a_proxy(assay, server, closed_address):
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    for url in (server.url, server.url.replace("127.0.0.1", "localhost")):
        assert "ready" in assay("top", url, env=env | {"http_proxy": closed_address}).stdout


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_an_unreachable_server_is_one_sentence(assay, closed_address, flags):
    done = assay("top", closed_address, *flags, status=2)
    assert done.stdout == ""
    assert done.stderr.startswith(f"assay: Cannot reach http://{closed_address} (")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("url", ["", "http://", "127.0.0.1:port", "file:///status", "two words"])
def test_what_is_no_address_is_refused(refusal, url):
    assert "is not a server's address" in refusal("top", url)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, b"<html>", "is not an Assay server"),
        (200, b"{}", "is not an Assay server"),
        (200, b" " * (17 << 20), "is not an Assay server"),
        (404, b"", "is not an Assay server"),
        (302, b"", "status 302"),
        (502, b"[" * 100_000 + b"]" * 100_000, "status 502"),
        (401, b'{"error": {"message": "Give a key."}}', "assay: Give a key."),
    ],
    ids=["page", "object", "huge", "missing", "redirect", "deep", "refusal"],
)
def test_another_server_is_refused_and_never_gets_the_token(refusal, status, body, message):
    with answering(status, body) as (url, heard):
        assert message in refusal("top", url, env=os.environ | {"HF_TOKEN": "hf_mock", "HF_ENDPOINT": url})
    (headers,) = heard
    assert "hf_mock" not in str(headers)
