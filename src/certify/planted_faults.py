"""Plants faults in a copy of a checkpoint's files, for the tests and the benchmark of `assay certify`."""

import json
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

ROTARY_MODULES = {
    "attention_norm": "input_layernorm",
    "q": "self_attn.q_proj",
    "k": "self_attn.k_proj",
    "v": "self_attn.v_proj",
    "o": "self_attn.o_proj",
    "q_norm": "self_attn.q_norm",
    "k_norm": "self_attn.k_norm",
    "mlp_norm": "post_attention_layernorm",
    "gate": "mlp.gate_proj",
    "up": "mlp.up_proj",
    "down": "mlp.down_proj",
}
GPT2_MODULES = {
    "attention_norm": "ln_1",
    "q": "attn.c_attn",
    "k": "attn.c_attn",
    "v": "attn.c_attn",
    "o": "attn.c_proj",
    "mlp_norm": "ln_2",
    "up": "mlp.c_fc",
    "down": "mlp.c_proj",
}
# The tap at which a fault in each part must first show.
TAPS = {"attention_norm": "q", "q": "q", "q_norm": "q", "k": "k", "k_norm": "k", "v": "v", "o": "attention"}


class Checkpoint:
    """A model's tensors in F32, and its configuration, to be damaged and then saved."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config: dict[str, Any] = json.loads((folder / "config.json").read_text())
        self.tensors: dict[str, Any] = {}
        for shard in sorted(folder.glob("model*.safetensors")):
            self.tensors |= {name: each.float() for name, each in safetensors.torch.load_file(shard).items()}
        self.is_gpt2 = self.config["model_type"] == "gpt2"
        self.layers: int = self.config["n_layer" if self.is_gpt2 else "num_hidden_layers"]
        self.heads: int = self.config["n_head" if self.is_gpt2 else "num_attention_heads"]

    def find(self, ending: str) -> str:
        [name] = [name for name in self.tensors if f".{name}".endswith(f".{ending}")]
        return name

    def name(self, layer: int, part: str, kind: str = "weight") -> str:
        return self.find(f"{layer}.{(GPT2_MODULES if self.is_gpt2 else ROTARY_MODULES)[part]}.{kind}")

    def view(self, layer: int, part: str, kind: str = "weight") -> Any:
        """The tensor itself, with one row for each output."""
        tensor = self.tensors[self.name(layer, part, kind)]
        if not self.is_gpt2:
            return tensor
        return tensor.t().chunk(3)["qkv".index(part)] if part in ("q", "k", "v") else tensor.t()

    def head_width(self) -> int:
        return len(self.view(0, "q")) // self.heads

    def save(self, folder: Path) -> Path:
        shutil.copytree(self.folder, folder, ignore=shutil.ignore_patterns("model*.safetensors*", "config.json"))
        (folder / "config.json").write_text(json.dumps(self.config))
        safetensors.torch.save_file(self.tensors, folder / "model.safetensors", {"format": "pt"})
        return folder


@dataclass(frozen=True)
class LayerFault:
    name: str
    tap: str
    plant: Callable[[Checkpoint, int], object]  # In that layer.


def fault_in(part: str, name: str, change: Callable[[Any, int], object], kind: str = "weight") -> LayerFault:
    """`change` takes the tensor and the width of a head."""
    return LayerFault(
        f"{part} {kind} {name}",
        TAPS.get(part, "mlp"),
        lambda model, layer: change(model.view(layer, part, kind), model.head_width()),
    )


def scaled(part: str, factor: float, kind: str = "weight") -> LayerFault:
    return fault_in(part, f"times {factor}", lambda tensor, _: tensor.mul_(factor), kind)


def swap_heads(rows: Any, width: int) -> None:
    rows[: 2 * width] = torch.cat([rows[width : 2 * width], rows[:width]])


def interleave_pairs(rows: Any, width: int) -> None:
    """The order of a Llama GGUF file, which is wrong for a checkpoint."""
    rows.copy_(rows.reshape(-1, 2, width // 2, rows.shape[1]).transpose(1, 2).reshape(rows.shape).clone())


def layer_faults(model: Checkpoint) -> list[LayerFault]:
    """Those that fit the family. It has no QK norm, which would cancel some."""
    parts = ["attention_norm", "q", "k", "v", "o", "mlp_norm", "up", "down"] + ([] if model.is_gpt2 else ["gate"])
    return [
        *(scaled(part, factor) for factor in (1.05, 0) for part in parts),
        *(fault_in(part, "with two heads swapped", swap_heads) for part in "qkv"),
        fault_in("o", "with two heads swapped", lambda tensor, width: swap_heads(tensor.t(), width)),
        *(fault_in(part, "transposed", lambda tensor, _: tensor.copy_(tensor.t().clone())) for part in "qo"),
        *(fault_in(part, "with a NaN", lambda tensor, _: tensor[3, 5].fill_(torch.nan)) for part in ("k", "down")),
        fault_in("q", "with the other RoPE pairing", interleave_pairs),
        *([scaled(part, 0, "bias") for part in ("q", "up")] if model.is_gpt2 else []),
    ]


def swap_layers(model: Checkpoint, first: int, second: int) -> None:
    for name in [name for name in model.tensors if f".{first}." in f".{name}"]:
        other = f".{name}".replace(f".{first}.", f".{second}.")[1:]
        model.tensors[name], model.tensors[other] = model.tensors[other], model.tensors[name]


def first_bad_taps(taps: Iterable[dict[str, Any]]) -> dict[int | None, str]:
    """From a report's `taps`. Each block is fed, so one copy can hold a fault in every layer."""
    found: dict[int | None, str] = {}
    for tap in taps:
        if not tap["passed"]:
            found.setdefault(tap["layer"], tap["tap"])
    return found
