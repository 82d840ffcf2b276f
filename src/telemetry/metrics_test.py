"""The metrics page, as Prometheus's own linter reads it."""

import os
import shutil
import subprocess

import pytest


def page(programs, name):
    return subprocess.run([programs / "metrics_tool", name], capture_output=True, check=True).stdout.decode()


@pytest.mark.parametrize(
    ("name", "label"),
    [(b'a"b\\c\nd\\', r"a\"b\\c\nd\\"), (b"a\xff\xc3", "a\ufffd\ufffd"), ("é\t\r} 1".encode(), "é\t\r} 1"), (b"", "")],
)
def test_promtool_objects_only_to_the_colons_whatever_a_name_holds(programs, name, label):
    text = page(programs, name)
    assert f'\nassay_gpu_power_watts{{gpu="0",name="{label}"}} 70\n' in text
    assert f'\nassay_model_info{{model="{label}",' in text
    if not shutil.which("promtool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("promtool is missing: install the package prometheus")
    linted = subprocess.run(["promtool", "check", "metrics"], input=text.encode(), capture_output=True)
    complaints = (linted.stdout + linted.stderr).decode().splitlines()
    assert len(complaints) == 5
    assert all(line.startswith("vllm:") and line.endswith("should not contain ':'") for line in complaints)


def test_routers_find_what_they_read_of_vllm(programs):
    lines = page(programs, "m").splitlines()
    series = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    started = series["process_start_time_seconds"]
    assert {name: value for name, value in series.items() if name.startswith("vllm:")} == {
        'vllm:num_requests_running{engine="0",model_name="m"}': "1",
        'vllm:num_requests_waiting{engine="0",model_name="m"}': "2",  # One of them is paused.
        'vllm:kv_cache_usage_perc{engine="0",model_name="m"}': "0.75",
        'vllm:cache_config_info{block_size="16",num_gpu_blocks="256"}': "1",
        'vllm:lora_requests_info{max_lora="0",running_lora_adapters="",waiting_lora_adapters=""}': started,
    }
