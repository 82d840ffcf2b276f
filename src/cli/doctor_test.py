"""`assay doctor`, with lscpu, Python's own readers and the other commands as oracles."""

import json
import os
import resource
import shutil
import subprocess

import pytest


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def env(home):
    return {"HOME": str(home), "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def doctor(assay, env):
    return lambda *flags: json.loads(assay("doctor", "--json", *flags, env=env).stdout)


def lscpu(*flags):
    return subprocess.check_output(["lscpu", *flags], text=True, env=os.environ | {"LC_ALL": "C"})


@pytest.mark.skipif(not shutil.which("lscpu"), reason="lscpu is the oracle")
def test_the_cpu_and_the_limits_are_those_that_the_system_reports(doctor):
    report = doctor()
    cpu, limits = report["cpu"], report["limits"]
    if os.uname().machine == "x86_64":
        assert f" {cpu['name']}\n" in lscpu()
        assert ("avx2" in cpu["instruction_sets"]) == (" avx2 " in lscpu())
    cores = {line for line in lscpu("--parse=CORE,SOCKET").splitlines() if not line.startswith("#")}
    assert cpu["physical_cores"] == len(cores)
    assert 1 <= cpu["usable_cores"] <= len(os.sched_getaffinity(0))
    caches = json.loads(lscpu("--caches", "--bytes", "--json") or "{}").get("caches", [])
    assert cpu["cache_bytes"] == {cache["name"]: int(cache["one-size"]) for cache in caches if cache["one-size"]}
    assert limits["memory_bytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert limits["open_files"] == resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def test_every_instruction_set_is_audited(assay, doctor, env):
    report = doctor()
    *fast, last = report["cpu"]["instruction_sets"]
    assert last == "scalar"
    assert report["passed"] is True
    assert all(result["passed"] and result["seconds"] > 0 for result in report["audit"])
    assert [result["target"] for result in report["audit"] if result["kernel"] == "product q6_k"] == fast
    assert report["gpu"]["name"] is None

    text = assay("doctor", env=env).stdout
    assert text.startswith(f"Assay {report['version']}\n")
    assert report["version"] in assay("--version").stdout
    assert report["gpu"]["problem"] in text
    assert [line.split()[0] for line in text.splitlines() if "kernels passed" in line] == fast


def test_a_new_user_has_empty_caches_and_nothing_is_made(doctor, home):
    report = doctor()
    models, vault = report["model_cache"], report["vault"]
    assert (models["path"], models["exists"], models["models"]) == (str(home / ".cache/huggingface/hub"), False, 0)
    assert (vault["path"], vault["exists"], vault["references"]) == (str(home / ".local/share/assay"), False, 0)
    assert models["free_bytes"] == pytest.approx(shutil.disk_usage(home).free, rel=0.1, abs=2e9)
    assert list(home.iterdir()) == []


def test_the_models_on_disk_are_counted(doctor, home):
    for name, size in [("one", 1000), ("two", 234)]:
        snapshot = home / f".cache/huggingface/hub/models--org--{name}/snapshots" / ("a" * 40)
        snapshot.mkdir(parents=True)
        (snapshot / f"{name}-Q8_0.gguf").write_bytes(bytes(size))
    models = doctor()["model_cache"]
    assert (models["exists"], models["models"], models["bytes"]) == (True, 2, 1234)


def test_what_the_vault_holds_is_counted(assay, doctor, programs, tiny, tmp_path):
    model, trace, vault = tiny("llama"), tmp_path / "trace.safetensors", tmp_path / "vault"
    subprocess.run([programs / "vault_tool", "trace", trace, "model", "assay", "source", "1"], check=True)
    assay("vault", "import", trace, "--vault", vault)
    for fingerprint in ("one", "two"):
        subprocess.run([programs / "vault_tool", "verdict", vault, model, fingerprint, "certified"], check=True)
    found = doctor("--vault", vault)["vault"]
    assert (found["references"], found["verdicts"], found["bytes"]) == (1, 2, trace.stat().st_size)


def test_caches_that_cannot_be_read_are_unknown_and_the_rest_goes_on(doctor, env, tmp_path):
    file = tmp_path / "file"
    file.write_text("not a folder")
    env["HF_HUB_CACHE"] = str(file)
    report = doctor("--vault", file)
    assert report["model_cache"]["models"] is None
    assert report["vault"]["references"] is None
    assert str(file) in report["model_cache"]["problem"]
    assert str(file) in report["vault"]["problem"]
    assert report["passed"] is True
