"""The cache and the settings, with huggingface_hub as the oracle in both directions."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download
from huggingface_hub.utils import WeakFileLock

from src.hub.mock_hub import blob_name

MODEL = "org/model"


def layout(folder):
    """Each link's target and each file's content, without what only huggingface_hub keeps."""
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for part in ("blobs", "snapshots", "refs")
        for path in (folder / part).rglob("*")
        if not path.is_dir()
    }


def python_pull(hub, cache, patterns, name=MODEL, **options):
    return Path(
        snapshot_download(name, endpoint=hub.url, cache_dir=cache, token=False, allow_patterns=patterns, **options)
    )


@pytest.mark.parametrize("revision", ["main", "refs/pr/1", "commit"])
def test_a_pull_leaves_what_huggingface_hub_would(hub, user, files, tmp_path, revision):
    commit = hub.publish(MODEL, files | {"README.md": b"New"}, revision)
    revision = commit if revision == "commit" else revision
    path = user.resolve(f"{MODEL}@{revision}")
    assert sorted(file for file, _ in hub.downloads) == sorted(files)

    python_pull(hub, tmp_path / "oracle", list(files), revision=revision)
    assert layout(user.cache / "models--org--model") == layout(tmp_path / "oracle" / "models--org--model")
    assert scan_cache_dir(user.cache).warnings == []
    assert python_pull(hub, user.cache, None, revision=revision, local_files_only=True) == path
    name = MODEL if revision == "main" else f"{MODEL}@{revision}"
    size = sum(map(len, files.values()))
    assert user.run("list") == {name: {"revision": commit, "format": "safetensors", "bytes": size, "path": str(path)}}


def test_a_gguf_file_in_a_folder_is_shared_both_ways(hub, user, tmp_path):
    hub.publish("org/gguf", {"small files/a#1-Q8_0.gguf": b"GGUF8"})
    user.resolve("org/gguf")
    snapshot = python_pull(hub, tmp_path / "oracle", None, "org/gguf")
    assert layout(user.cache / "models--org--gguf") == layout(tmp_path / "oracle" / "models--org--gguf")
    found = user.resolve("org/gguf:Q8_0", HF_HUB_CACHE=tmp_path / "oracle", HF_HUB_OFFLINE="1")
    assert found == snapshot / "small files/a#1-Q8_0.gguf"


def test_a_snapshot_from_python_needs_no_network(hub, user):
    snapshot = python_pull(hub, user.cache, None)
    hub.requests.clear()
    assert user.resolve(MODEL) == snapshot
    assert user.resolve(f"{MODEL}@{snapshot.name}") == snapshot
    assert user.resolve(MODEL, "--refresh", HF_HUB_OFFLINE="1") == snapshot
    assert hub.requests == []


def test_files_fetched_one_by_one_need_no_network(hub, user):
    for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        path = Path(hf_hub_download(MODEL, file, endpoint=hub.url, cache_dir=user.cache, token=False))
    hub.requests.clear()
    assert user.resolve(MODEL) == path.parent
    assert hub.requests == []


@pytest.mark.parametrize("left_out", ["tokenizer.json", "chat_template.jinja", "model.safetensors"])
def test_a_partial_snapshot_is_completed(hub, user, files, left_out):
    snapshot = python_pull(hub, user.cache, list(files.keys() - {left_out}))
    assert user.run("list") == {}
    hub.downloads.clear()
    assert user.resolve(MODEL) == snapshot
    assert hub.downloads == [(left_out, None)]


def test_a_copy_without_links_is_whole(hub, user, tmp_path):
    user.resolve(MODEL)
    shutil.copytree(user.cache, tmp_path / "copy", ignore=shutil.ignore_patterns("blobs"))
    hub.downloads.clear()
    assert user.resolve(MODEL, "--refresh", HF_HUB_CACHE=tmp_path / "copy").is_relative_to(tmp_path / "copy")
    assert hub.downloads == []


def test_a_refresh_moves_to_the_newest_commit_and_fetches_only_what_changed(hub, user, files):
    old = user.resolve(MODEL)
    commit = hub.publish(MODEL, files | {"chat_template.jinja": b"new"})
    hub.downloads.clear()
    assert user.resolve(MODEL) == old
    assert user.resolve(MODEL, "--refresh").name == commit
    assert hub.downloads == [("chat_template.jinja", None)]
    assert user.resolve(MODEL).name == commit
    assert list(user.run("list")) == [MODEL, f"{MODEL}@{old.name}"]


def test_a_pull_waits_for_the_lock_of_huggingface_hub(hub, user, files):
    lock = user.cache / ".locks/models--org--model" / f"{blob_name('config.json', files['config.json'])}.lock"
    lock.parent.mkdir(parents=True)
    with WeakFileLock(lock):
        process = user.start("resolve", MODEL)
        assert "Waiting for another process" in process.stderr.readline()
        assert hub.downloads == []
    process.communicate()
    assert process.returncode == 0


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"XDG_CACHE_HOME": "~/xdg", "HF_HUB_OFFLINE": "0"},
        {"XDG_CACHE_HOME": "~/xdg", "HF_HOME": "~/hf", "HF_HUB_OFFLINE": "yes"},
        {"HF_HOME": "~/hf", "HF_HUB_CACHE": "~/cache", "HF_TOKEN": " hf_variable\n", "HF_HUB_OFFLINE": "1"},
    ],
)
def test_settings_equal_those_of_huggingface_hub(hub, user, tmp_path, variables):
    for index, home in enumerate([".cache/huggingface", "xdg/huggingface", "hf"]):
        (tmp_path / home).mkdir(parents=True)
        (tmp_path / home / "token").write_text(f"hf_{index}\r\n")
    del user.environment["HF_HOME"]
    user.environment |= variables | {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url + "/"}
    oracle = (
        "import json; from huggingface_hub import constants as c, get_token;"
        "print(json.dumps([c.HF_HUB_CACHE, c.ENDPOINT, get_token(), c.HF_HUB_OFFLINE]))"
    )
    expected = json.loads(subprocess.check_output([sys.executable, "-c", oracle], env=user.environment))
    settings = user.run("settings")
    assert [settings[key] for key in ("cache", "endpoint", "token", "offline")] == expected


def test_a_real_model_equals_the_download_of_huggingface_hub(real_model, user, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    expected = real_model(name)
    user.environment = os.environ | {"HF_HUB_CACHE": str(tmp_path / "real")}
    report = user.run("resolve", f"{name}@{expected.name}")
    # The oracle's copy may come from its cache.
    if any(cause in report.get("error", "") for cause in ("Cannot reach", "HF_HUB_OFFLINE")):
        pytest.skip(report["error"])
    assert "error" not in report
    pulled = {
        file.name: file.read_bytes() == (expected / file.name).read_bytes() for file in Path(report["path"]).iterdir()
    }
    shutil.rmtree(tmp_path / "real")
    assert pulled.keys() >= {"config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"}
    assert all(pulled.values())
