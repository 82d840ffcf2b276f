"""Tiny checkpoints, each written once, and Assay's view of a model."""

import functools
import json
import subprocess

import numpy as np
import pytest

from src.model.gguf_writer import write_gguf
from src.model.tiny_checkpoints import VARIANTS

GGUF_TYPES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}


@pytest.fixture(scope="session")
def tiny_gguf(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gguf")
    return functools.cache(
        lambda name: write_gguf(tiny(name), folder / f"{name}.gguf", GGUF_TYPES[VARIANTS[name].dtype])
    )


class Loader:
    def __init__(self, tool):
        self.tool = tool

    def attempt(self, model, tokens=(), backend="reference", quant="-"):
        command = [self.tool, model, backend, quant, *map(str, tokens)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)

    def load(self, model, tokens=(), **options):
        done = self.attempt(model, tokens, **options)
        assert done.returncode == 0, done.stderr
        loaded = json.loads(done.stdout)
        if tokens:
            loaded["logits"] = np.array(loaded["logits"], np.float32).reshape(len(tokens), -1)
        return loaded

    def logits(self, model, tokens, **options):
        return self.load(model, tokens, **options)["logits"]

    def refusal(self, model):
        done = self.attempt(model)
        assert done.returncode == 2, done.stderr
        assert done.stderr.isprintable()
        return done.stderr


@pytest.fixture(scope="session")
def loader(programs):
    return Loader(programs / "logits_tool")
