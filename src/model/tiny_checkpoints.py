"""Tiny seeded checkpoints of every family, and the logits that transformers gives for them.

python src/model/tiny_checkpoints.py VARIANT FOLDER
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import tokenizers
import torch
import transformers
from numpy.typing import NDArray

CONTEXT = 512
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
MERGES = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("i", "n"), ("e", "r"), ("Ġ", "a"), ("o", "n"), ("Ġ", "Ġ")]
VOCABULARY = 256 + len(MERGES) + len(SPECIAL_TOKENS)
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

# The epsilons are large, and theta is not the default, so that a wrong one shows in the logits.
GPT2_SHAPE = {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": CONTEXT, "layer_norm_epsilon": 1e-3}
ROTARY_SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": CONTEXT,
    "rms_norm_eps": 1e-3,
    "rope_parameters": {"rope_type": "default", "rope_theta": 5000.0},
}
# Of a head's eight waves, one is kept, two are blended and five are slowed.
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@dataclass(frozen=True)
class Variant:
    model_type: str
    settings: dict[str, Any] = field(default_factory=dict)
    dtype: str = "float32"
    sharded: bool = False
    older_form: bool = False  # As most published checkpoints are, from before transformers 5.
    has_gguf_form: bool = True


VARIANTS = {
    "llama": Variant("llama"),
    "llama-tied": Variant("llama", {"tie_word_embeddings": True}, dtype="bfloat16", older_form=True),
    "llama-biases": Variant("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 48}, sharded=True),
    "llama-linear": Variant(
        "llama", {"rope_parameters": {"rope_type": "linear", "rope_theta": 5000.0, "factor": 3.0}}, older_form=True
    ),
    "llama-wide": Variant("llama", {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}),
    "llama3": Variant("llama", {"rope_parameters": LLAMA3_ROPE}),
    "llama3-older": Variant("llama", {"rope_parameters": LLAMA3_ROPE}, dtype="float16", older_form=True),
    "mistral": Variant("mistral", {"sliding_window": 19}),
    "mistral-full": Variant("mistral", {"sliding_window": None, "num_key_value_heads": 1}),
    "qwen2": Variant("qwen2", {"tie_word_embeddings": True}, dtype="bfloat16", sharded=True),
    "qwen2-window": Variant(
        "qwen2",
        {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1},
        older_form=True,
        has_gguf_form=False,
    ),
    "qwen3": Variant("qwen3", {"head_dim": 32, "tie_word_embeddings": True}),
    "qwen3-window": Variant(
        "qwen3",
        {
            "head_dim": 16,
            "attention_bias": True,
            "use_sliding_window": True,
            "sliding_window": 7,
            "layer_types": ["sliding_attention", "full_attention"],
        },
        has_gguf_form=False,
    ),
    "gpt2": Variant("gpt2"),
    "gpt2-older": Variant("gpt2", {"n_inner": 80}, dtype="float16", older_form=True),
    "gpt2-rescaled": Variant(
        "gpt2",
        {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True, "tie_word_embeddings": False},
        has_gguf_form=False,
    ),
}


def write_tokenizer(folder: Path) -> None:
    """A byte-level BPE tokenizer, with a ChatML template."""
    pieces = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()) + [left + right for left, right in MERGES]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({piece: i for i, piece in enumerate(pieces)}, MERGES))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": SPECIAL_TOKENS[0],
        "eos_token": SPECIAL_TOKENS[-1],
        "chat_template": CHAT_TEMPLATE,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=2))


def randomize(model: Any, seed: int) -> None:
    """transformers starts norms at one and biases at zero, which would hide a fault in either."""
    random = np.random.default_rng(seed)
    for name, parameter in model.named_parameters():
        values = random.normal(size=parameter.shape)
        if parameter.ndim == 2:
            values /= np.sqrt(model.config.hidden_size)
        else:
            values = 0.3 * values + (0 if name.endswith(".bias") else 1)
        parameter.data.copy_(torch.from_numpy(values))


def rewrite_in_older_form(folder: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    if config["model_type"] == "gpt2":
        for key in ("scale_attn_weights", "scale_attn_by_inverse_layer_idx", "tie_word_embeddings"):
            config.pop(key, None)
        tensors = {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()}
        tensors["h.0.attn.bias"] = torch.ones(1, 1, 8, 8).tril()
        tensors["h.1.attn.bias"] = torch.ones(1, 1, 8, 8).tril().bool()
        tensors["h.0.attn.masked_bias"] = torch.tensor(-1e4)
    else:
        rope = config.pop("rope_parameters")
        config["rope_theta"] = rope.pop("rope_theta")
        config["rope_scaling"] = None if rope["rope_type"] == "default" else rope
        for key in ("head_dim", "layer_types"):
            config.pop(key, None)
        tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(8)
        tensors.setdefault("lm_head.weight", tensors["model.embed_tokens.weight"].clone())
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    safetensors.torch.save_file(tensors, folder / "older.safetensors", {"format": "pt"})
    (folder / "older.safetensors").replace(folder / "model.safetensors")


def write_checkpoint(name: str, folder: Path, seed: int = 0) -> Path:
    """Writes one of `VARIANTS` as a complete model folder, and returns that folder."""
    variant = VARIANTS[name]
    shape: dict[str, Any] = GPT2_SHAPE if variant.model_type == "gpt2" else ROTARY_SHAPE
    config = transformers.AutoConfig.for_model(
        variant.model_type,
        vocab_size=VOCABULARY,
        bos_token_id=VOCABULARY - len(SPECIAL_TOKENS),
        eos_token_id=VOCABULARY - 1,
        **(shape | variant.settings),
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    randomize(model, seed)
    model.to(getattr(torch, variant.dtype)).save_pretrained(folder, max_shard_size="80KB" if variant.sharded else "1GB")
    if variant.older_form:
        rewrite_in_older_form(folder)
    write_tokenizer(folder)
    return folder


def expected_logits(folder: Path, tokens: Sequence[int]) -> NDArray[np.float32]:
    """One row for each position, computed in F32."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    with torch.no_grad():
        return np.asarray(model(torch.tensor([tokens])).logits[0].numpy(), dtype=np.float32)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a tiny seeded checkpoint.")
    parser.add_argument("variant", choices=VARIANTS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write_checkpoint(arguments.variant, arguments.folder)
