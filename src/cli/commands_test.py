"""The command line as a user meets it, on tiny models."""

import json
import os
import socket
import subprocess

import pytest

from src.hub.mock_hub import MockHub


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit_json(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def served(server):
    return server.call("/v1/models")[1]["data"][0]


def test_a_pulled_model_is_listed_and_runs_with_no_network(assay, tiny, tmp_path):
    with MockHub() as hub:
        hub.publish("org/tiny", files_of(tiny("llama")))
        env = hub.environment(tmp_path)
        assert json.loads(assay("list", "--json", env=env).stdout) == []
        path = json.loads(assay("pull", "org/tiny", "--json", env=env).stdout)["path"]
    [listed] = json.loads(assay("list", "--json", env=env).stdout)
    assert (listed["name"], listed["path"]) == ("org/tiny", path)
    assert "org/tiny" in assay("list", env=env).stdout
    flags = ["-p", "hi", "--seed", 1, "--max-tokens", 9]
    assert assay("chat", "org/tiny", *flags, env=env).stdout == assay("chat", tiny("llama"), *flags).stdout


@pytest.mark.parametrize("command", ["serve", "pull"])
def test_the_family_and_the_memory_are_checked_before_the_weights_download(refusal, tiny_copy, tmp_path, command):
    folder = tiny_copy("llama")
    with MockHub() as hub, open("/proc/meminfo") as meminfo:
        env = hub.environment(tmp_path / "home") | {"ASSAY_PORT": "0"}
        hub.publish("org/huge", files_of(folder))
        edit_json(folder / "config.json", model_type="mamba", architectures=["MambaForCausalLM"])
        hub.publish("org/odd", files_of(folder))
        assert "mamba" in refusal(command, "org/odd", env=env)
        assert "org/typo" in refusal(command, "org/typo", env=env)

        hub.listed_as["model.safetensors"] = {"lfs": {"oid": "0" * 64, "size": 10**15}}
        assert "smaller model" in refusal(command, "org/huge", env=env)
        total = int(meminfo.readline().split()[1]) * 1024
        hub.listed_as["model.safetensors"] = {"lfs": {"oid": "0" * 64, "size": total}}
        assert "of memory" in refusal(command, "org/huge", env=env)
        assert "model.safetensors" not in [file for file, _ in hub.downloads]


def test_bad_models_and_flags_end_with_one_sentence(refusal, tiny, tiny_copy):
    folder = tiny_copy("llama")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "model.safetensors" in refusal("chat", folder)
    assert "./nowhere" in refusal("chat", "./nowhere")
    good = tiny("llama")
    for flags, word in [
        (["--threads", "0"], "--threads"),
        (["--threads", "-1"], "--threads"),
        (["--quant", "q3_k"], "q8_0"),
        (["--ctx", "513"], "512"),
        (["--kv-tokens", "1000000000"], "--kv-tokens"),
        (["--top-p", "2"], "--top-p"),
        (["--chat-template", "absent.jinja"], "absent.jinja"),
        (["--chat-template-kwargs", "[1]"], "JSON object"),
        (["--nonsense"], "--nonsense"),
        (["-p", "x" * 600], "512"),
    ]:
        assert word in refusal("chat", good, *flags), flags


def test_bad_flags_are_named_before_any_download(refusal, tiny, tmp_path):
    with MockHub() as hub:
        hub.publish("org/tiny", files_of(tiny("llama")))
        for flag, value in [("--isa", "mmx"), ("--top-p", "3"), ("--chat-template", "absent")]:
            assert value in refusal("chat", "org/tiny", flag, value, env=hub.environment(tmp_path))
        assert hub.requests == []


def test_without_a_gpu_the_default_is_the_cpu_and_asking_for_one_is_an_error(assay, refusal, tiny):
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    del env["ASSAY_DEVICE"]
    done = assay("bench", tiny("llama"), "--prefill", 1, "--decode", 0, "--no-limits", "--json", env=env)
    assert json.loads(done.stdout)["backend"].startswith("cpu")
    cause = refusal("bench", tiny("llama"), "--device", "cuda", env=env).removeprefix("assay: ").split(";")[0]
    assert f"cpu ({cause})" in done.stderr


def test_a_result_that_cannot_be_written_is_a_failure(programs):
    with open("/dev/full", "w") as full:
        assert subprocess.run([programs / "assay", "list", "--json"], stdout=full).returncode == 2


def test_a_port_in_use_is_named(refusal, tiny):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("serve", tiny("llama"), "--port", taken.getsockname()[1])


def test_a_queue_timeout_that_is_no_number_is_refused(refusal):
    assert "--queue-timeout" in refusal("serve", "./nowhere", "--port", 0, "--queue-timeout", "nan")


def test_flags_come_before_the_environment_and_that_before_the_file(serve, tiny, tmp_path):
    config = tmp_path / "assay.toml"
    config.write_bytes(
        b'\xef\xbb\xbf# Saved on Windows\r\nalias = "file"\r\nctx = 1_00\r\nrepeat = 2\r\n'
        b"top_p = 0.1\r\ntop_k = 3 # few\r\nchat-template-kwargs = {a = [1, 2]}\r\n"
    )
    environment = {"ASSAY_ALIAS": "variable", "ASSAY_CTX": "50", "ASSAY_PORT": "tcp://10.0.0.1:80"}
    with serve(tiny("llama"), "--config", config, "--alias", "flag", environment=environment) as server:
        model = served(server)
    assert (model["id"], model["max_model_len"], model["sampling_defaults"]["top_k"]) == ("flag", 50, 3)
    assert model["sampling_defaults"]["top_p"] == 0.1
    assert model["chat_template_kwargs"] == {"a": [1, 2]}


def test_bad_settings_name_their_source(assay, refusal, tiny, tmp_path):
    assert "ASSAY_THREADS" in refusal("bench", tiny("llama"), env=os.environ | {"ASSAY_THREADS": "many"})
    # The port that Kubernetes sets is passed over, so the fault that is reported is the next one.
    assert "./nowhere" in refusal("serve", "./nowhere", env=os.environ | {"ASSAY_PORT": "tcp://10.0.0.1:80"})
    config = tmp_path / "assay.toml"
    for text, word in [
        ("thraeds = 2", "thraeds"),
        ("threads = 'two'", "threads"),
        ("[serve]\nport = 1", "section"),
        ('\nalias = "C:\\models"', "line 2"),
        ('alias = "open', "line 1"),
        ("ctx = 5\nctx = 6", "line 2"),
    ]:
        config.write_text(text)
        assert word in refusal("bench", tiny("llama"), "--config", config)


def test_sampling_defaults_come_from_the_model_unless_flags_say_otherwise(serve, tiny_copy):
    folder = tiny_copy("llama")
    edit_json(folder / "generation_config.json", do_sample=True, temperature=0.5, top_k=20, eos_token_id=[5, 6])

    def defaults(*flags):
        with serve(folder, *flags) as server:
            answer = server.call("/v1/completions", {"prompt": "a", "logit_bias": {"6": 100}})[1]
            assert answer["usage"]["completion_tokens"] == 1
            sampling = served(server)["sampling_defaults"]
            return sampling["temperature"], sampling["top_k"]

    assert defaults() == (0.5, 20)
    assert defaults("--top-k", 0) == (0.5, 0)
    assert defaults("--no-generation-config", "--top-k", 7) == (1, 7)
