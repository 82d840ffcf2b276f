"""What the hub's tests share: a mock hub with one small model, and a user with an empty cache."""

import json
import random
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from src.hub.mock_hub import MockHub


@dataclass
class User:
    """Runs hub_tool in `folder`. Keyword arguments are environment variables."""

    tool: Path
    folder: Path
    environment: dict[str, str]

    @property
    def cache(self) -> Path:
        return Path(self.environment["HF_HOME"]) / "hub"

    def start(self, *arguments: str | Path, **variables: str | Path) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [self.tool, *arguments],
            cwd=self.folder,
            env={**self.environment, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            restore_signals=False,  # SIGXFSZ stays ignored, so that a limit on file size acts as a full disk.
        )

    def run(self, *arguments: str | Path, **variables: str | Path) -> Any:
        process = self.start(*arguments, **variables)
        output, notices = process.communicate()
        assert process.returncode in (0, 2), notices
        return json.loads(output)

    def resolve(self, *arguments: str | Path, **variables: str | Path) -> Path:
        report = self.run("resolve", *arguments, **variables)
        assert "error" not in report, report["error"]
        return self.folder / str(report["path"])

    def error(self, *arguments: str | Path, **variables: str | Path) -> str:
        """The message, which must be one printable sentence with a cause and a mend."""
        message: str = self.run("resolve", *arguments, **variables)["error"]
        assert message.isprintable()
        assert message.endswith(".")
        assert "; " in message
        assert ". " not in message
        return message


@pytest.fixture
def files() -> dict[str, bytes]:
    """The files that Assay needs of the model org/model."""
    small = ["config", "generation_config", "tokenizer", "tokenizer_config", "special_tokens_map"]
    return {f"{name}.json": json.dumps({"file": name}).encode() for name in small} | {
        "chat_template.jinja": b"{{ messages }}",
        "model.safetensors": random.Random(1).randbytes(400_000),
    }


@pytest.fixture
def hub(files: dict[str, bytes]) -> Iterator[MockHub]:
    with MockHub() as mock:
        mock.publish("org/model", files | {"README.md": b"A", "pytorch_model.bin": b"B", "onnx/config.json": b"C"})
        yield mock


@pytest.fixture
def user(programs: Path, hub: MockHub, tmp_path: Path) -> User:
    return User(programs / "hub_tool", tmp_path, hub.environment(tmp_path / "home"))
