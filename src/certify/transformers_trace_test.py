"""The recording script against transformers' own outputs, and Assay's probes against what the script makes of them."""

import functools
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import torch
import transformers

from src.certify import transformers_trace
from src.certify.transformers_trace import RecordingError, encode_probe, record
from src.model.tiny_checkpoints import VARIANTS


@pytest.fixture(scope="module")
def tool(programs):
    return lambda *words: json.loads(subprocess.check_output([programs / "probes_tool", *words]))


@pytest.fixture(scope="module")
def recorded(tiny, tool, tmp_path_factory):
    @functools.cache
    def get(name):
        path = tmp_path_factory.mktemp("trace") / "trace"
        record(tiny(name), tool("plan", tiny(name), "A prompt of the user's."), path)
        return path

    return get


def header_of(path):
    with safetensors.safe_open(path, "np") as file:
        return {key: json.loads(file.metadata()[key]) for key in ("context", "probes")}


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("name", VARIANTS)
def test_both_sides_agree_on_the_shape_and_the_probes(name, tiny, tool, recorded):
    plan, header = tool("plan", tiny(name), "A prompt of the user's."), header_of(recorded(name))
    filled = {"computed_by": "transformers", "version": transformers.__version__, "kv_type": "f32"}
    assert header == {"context": plan["context"] | filled, "probes": plan["probes"]}
    assert tool("check", tiny(name), recorded(name)) == []


@pytest.mark.parametrize("name", ["llama3", "mistral", "qwen2-window", "qwen3-window", "gpt2-rescaled"])
def test_the_taps_are_what_an_untouched_model_computes(name, tiny, recorded):
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tiny(name), dtype=torch.float32, attn_implementation="eager"
    )
    is_gpt2 = model.config.model_type == "gpt2"
    blocks = model.base_model.h if is_gpt2 else model.base_model.layers
    final_norm = model.base_model.ln_f if is_gpt2 else model.base_model.norm
    taps = {key: torch.from_numpy(values) for key, values in safetensors.numpy.load_file(recorded(name)).items()}
    assert len(taps) == 2 + 6 * len(blocks)
    close = functools.partial(torch.testing.assert_close, rtol=1e-4, atol=1e-4)

    def take(tap, count):
        rows, taps[tap] = taps[tap][:count], taps[tap][count:]
        return rows

    for probe in header_of(recorded(name))["probes"]:
        tokens, chosen = probe["tokens"], probe["chosen"]
        cache = transformers.DynamicCache()  # Without a config it keeps the keys that a window has passed.
        with torch.no_grad():
            plain = model(
                torch.tensor([tokens]), past_key_values=cache, output_hidden_states=True, output_attentions=True
            )
        close(take("logits", len(chosen)), plain.logits[0, chosen])
        stream = take("embedding", len(tokens))
        for layer, block in enumerate(blocks):
            close(stream, plain.hidden_states[layer][0])
            q, k, v, attention, mlp = (
                take(f"layers.{layer}.{tap}", len(chosen)) for tap in ("q", "k", "v", "attention", "mlp")
            )
            keys, values = cache.layers[layer].keys[0], cache.layers[layer].values[0]
            close(k, keys.transpose(0, 1).flatten(1)[chosen])
            close(v, values.transpose(0, 1).flatten(1)[chosen])

            # The queries must give the model's own attention weights.
            weights = plain.attentions[layer][0][:, chosen]
            keys = keys.repeat_interleave(len(weights) // len(keys), dim=0)
            scores = torch.einsum("phc,hkc->hpk", q.view(len(chosen), len(weights), -1), keys)
            scores *= (block.attn if is_gpt2 else block.self_attn).scaling
            close(scores.masked_fill(weights == 0, -torch.inf).softmax(-1), weights)

            residual = stream[chosen] + attention
            close(mlp, block.mlp((block.ln_2 if is_gpt2 else block.post_attention_layernorm)(residual)))
            stream = take(f"layers.{layer}.output", len(tokens))
            close(stream[chosen], residual + mlp)
        close(final_norm(stream), plain.hidden_states[-1][0])
    assert all(len(rest) == 0 for rest in taps.values())


def test_the_trace_owes_nothing_to_the_plans_tokens_text_or_shape(tiny, tool, recorded, tmp_path):
    plan = tool("plan", tiny("llama"), "A prompt of the user's.")
    plan["context"]["shape"] = {}
    for probe in plan["probes"]:
        probe["tokens"] = [0] * len(probe["tokens"])
        if "chat" in probe:
            probe["text"] = "wrong"
    record(tiny("llama"), plan, tmp_path / "trace")
    assert header_of(tmp_path / "trace") == header_of(recorded("llama"))


def test_another_template_is_rendered_and_shows_as_a_fault(tiny, tool, tmp_path):
    record(tiny("llama"), tool("plan", tiny("llama")), tmp_path / "trace", "{{ messages[0].role }} {{ date_string }}")
    [chat] = [probe for probe in header_of(tmp_path / "trace")["probes"] if "chat" in probe]
    assert chat["text"] == "system 14 Mar 2025"
    assert chat["chosen"][-1] == len(chat["tokens"]) - 1
    assert [fault["what"] for fault in tool("check", tiny("llama"), tmp_path / "trace")] == ["template"]


@pytest.mark.parametrize("date", ["date_string", "strftime_now('%A, %d %B %Y')"])
def test_both_sides_render_a_dated_template_alike(date, tiny_copy, tool, tmp_path):
    folder = tiny_copy("llama")
    (folder / "chat_template.jinja").write_text(f"Today: {{{{ {date} }}}} {{{{ messages[1].content }}}}")
    record(folder, tool("plan", folder), tmp_path / "trace")
    assert tool("check", folder, tmp_path / "trace") == []


def test_a_changed_merge_is_a_fault(tiny_copy, tool, recorded):
    folder = tiny_copy("llama")
    edit_json(folder / "tokenizer.json", lambda content: content["model"]["merges"].remove(["h", "e"]))
    first = tool("check", folder, recorded("llama"))[0]
    assert (first["what"], first["probe"], first["position"]) == ("tokens", "prose", 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: tensors.pop("model.norm.weight"), "lacks the weight model.norm.weight"),
        (lambda tensors: tensors.update(extra=np.ones(2, np.float32)), "has the weight extra"),
    ],
)
def test_weights_are_neither_made_up_nor_dropped(change, cause, tiny_copy, tool, tmp_path):
    folder = tiny_copy("llama")
    plan = tool("plan", folder)
    tensors = {
        name: values.copy() for name, values in safetensors.numpy.load_file(folder / "model.safetensors").items()
    }
    change(tensors)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(RecordingError, match=cause):
        record(folder, plan, tmp_path / "trace")


def test_a_failure_prints_its_cause_on_one_line_and_leaves_no_file(tmp_path, monkeypatch, capsys):
    (tmp_path / "request").write_text('{"plan": {}, "template": null}')
    (tmp_path / "draft").touch()
    monkeypatch.setattr(sys, "argv", ["script", str(tmp_path), str(tmp_path / "draft")])
    with (tmp_path / "request").open() as request:
        monkeypatch.setattr(sys, "stdin", request)
        assert transformers_trace.main() == 1
    [cause] = capsys.readouterr().out.splitlines()
    assert "config.json" in cause
    assert not (tmp_path / "draft").exists()


@pytest.mark.parametrize(
    ("name", "context", "count"),
    [("HuggingFaceTB/SmolLM2-135M-Instruct", 8192, 5), ("openai-community/gpt2", 1024, 4)],
)
def test_the_probes_of_a_real_model(name, context, count, real_model, tool):
    plan = tool("plan", real_model(name))
    *short, long = probes = plan["probes"]
    assert len(probes) == count
    assert all(60 <= len(probe["tokens"]) <= 140 and not probe["cut"] for probe in short)
    assert len(long["tokens"]) == min(context, 2048)
    assert len(set(long["tokens"])) > 350
    assert sum(len(probe["chosen"]) for probe in probes) == 160

    tokenizer = transformers_trace.load_tokenizer(real_model(name))
    assert [encode_probe(probe, tokenizer, None, context) for probe in probes] == probes

    shape = plan["context"]["shape"]
    streams = sum(len(probe["tokens"]) for probe in probes) * (shape["layers"] + 1) * shape["width"]
    each_chosen = shape["layers"] * (shape["query_width"] + 2 * shape["key_width"] + 2 * shape["width"])
    assert 4 * (streams + 160 * (each_chosen + shape["vocabulary"])) < 500e6
