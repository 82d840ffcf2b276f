"""The verdict in `serve`, and the key by which it is found."""

import json
import shlex
import shutil
import subprocess

import pytest

from src.model.gguf_writer import write_gguf
from src.model.tiny_checkpoints import CHAT_TEMPLATE


@pytest.fixture
def shown(serve):
    def get(model, *flags, **options):
        with serve(model, *flags, **options) as server:
            return server.call("/v1/models")[1]["data"][0] | {"log": server.log()}

    return get


@pytest.fixture
def judge(programs, assay):
    """Puts a verdict in the usual vault, and gives its entry."""

    def add(model, fingerprint, verdict, *template):
        subprocess.run([programs / "vault_tool", "verdict", "", model, fingerprint, verdict, *template], check=True)
        return json.loads(assay("vault", "list", "--json").stdout)["verdicts"][-1]

    return add


@pytest.fixture
def refused(assay):
    def get(model, *flags):
        errors = assay("serve", model, "--port", 0, "--require-certified", *flags, status=1).stderr
        assert "Ready in" not in errors
        return errors.splitlines()[-1]

    return get


def test_serving_makes_no_vault_and_needs_no_home(shown, tiny, data_folder):
    model = shown(tiny("llama"))
    assert model["verdict"] is None
    assert f"Identity: {model['fingerprint']}\n" in model["log"]
    assert "Verdict:  none" in model["log"]
    assert "kernels agree with the scalar ones" in model["log"]
    assert list(data_folder.iterdir()) == []
    for home in ("", str(data_folder / "missing")):
        assert "unknown" not in shown(tiny("llama"), environment={"XDG_DATA_HOME": "", "HOME": home})["log"]
    assert list(data_folder.iterdir()) == []


def test_only_a_certified_model_passes_the_gate(shown, judge, refused, tiny):
    model = tiny("llama")
    fingerprint = shown(model)["fingerprint"]
    assert f"run `assay certify {model} --device cpu`." in refused(model)
    for verdict, words in (("self-consistent", "--with transformers`"), ("failed", "failed its certification")):
        judge(model, fingerprint, verdict)
        assert shown(model)["verdict"] == verdict
        assert words in refused(model)
    judge(model, fingerprint, "certified")
    served = shown(model, "--require-certified", "--alias", "other", "--threads", 1)
    assert served["verdict"] == "certified"
    assert "Verdict:  certified (id 3" in served["log"]


def test_a_verdict_holds_for_a_copy_but_for_no_other_setting(shown, judge, refused, tiny, tmp_path):
    judge(tiny("llama"), shown(tiny("llama"))["fingerprint"], "certified")
    copy = shutil.copytree(tiny("llama"), tmp_path / "it's $(a) copy")
    template = tmp_path / "my template"
    template.write_text(CHAT_TEMPLATE + "!")
    assert shown(copy)["verdict"] == "certified"
    for flags in (["--quant", "q8_0"], ["--kv-type", "f32"], ["--chat-template", template], ["--vault", tmp_path]):
        command = refused(copy, *flags).split("`")[1]
        assert shlex.split(command) == ["assay", "certify", str(copy), *map(str, flags), "--device", "cpu"]
    tokenizer = json.loads((copy / "tokenizer.json").read_text())
    tokenizer["model"]["merges"].pop()
    (copy / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert shown(copy)["verdict"] is None


@pytest.mark.parametrize(
    ("name", "flags", "scaling"),
    [("qwen3", ["--rope-scaling", "yarn:2"], "yarn:2:512"), ("phi4-mini", ["--ctx", 32], "short")],
)
def test_the_command_that_certifies_has_the_scaling_in_use(refused, tiny, name, flags, scaling):
    command = refused(tiny(name), *flags).split("`")[1]
    assert shlex.split(command) == ["assay", "certify", str(tiny(name)), "--rope-scaling", scaling, "--device", "cpu"]


def test_a_template_is_the_same_with_a_byte_order_mark_and_crlf(judge, tiny, tmp_path):
    saved = tmp_path / "saved.jinja"
    saved.write_bytes(CHAT_TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig"))
    own, given = judge(tiny("llama"), "fp", "failed"), judge(tiny("llama"), "fp", "failed", saved)
    assert own["chat_template"] == given["chat_template"]


def test_the_key_of_a_gguf_file_follows_its_tokenizer_alone(judge, tiny, tmp_path):
    def tokenizer_of(path):
        return judge(path, "fp", "failed")["tokenizer"]

    plain = write_gguf(tiny("llama"), tmp_path / "plain.gguf")
    requantised = write_gguf(tiny("llama"), tmp_path / "q.gguf", "Q8_0", {"general.note": "other"})
    flagged = write_gguf(tiny("llama"), tmp_path / "f.gguf", extra_keys={"tokenizer.ggml.add_eos_token": True})
    respelled = tmp_path / "respelled.gguf"
    respelled.write_bytes(plain.read_bytes().replace("Ġthe".encode(), "Ġthy".encode(), 1))
    assert tokenizer_of(plain) == tokenizer_of(requantised)
    assert len({tokenizer_of(path) for path in (plain, flagged, respelled)}) == 3


def test_an_unusable_vault_is_a_warning_unless_a_verdict_is_required(shown, refusal, tiny, tmp_path):
    (tmp_path / "vault.sqlite").write_text("some text\n" * 500)
    model = shown(tiny("llama"), "--vault", tmp_path)
    assert model["verdict"] is None
    assert "not a vault" in model["log"]
    # The model is not even looked for.
    assert "not a vault" in refusal("serve", tmp_path / "none", "--port", 0, "--vault", tmp_path, "--require-certified")
