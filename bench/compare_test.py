import json
import subprocess
import sys
from pathlib import Path

from bench.compare import summarise
from src.model.gguf_writer import write_gguf


def test_the_ratio_is_of_medians_and_the_spread_of_single_rounds():
    summary = summarise([10, 30, 20], [10, 5, 40])
    assert summary == {"assay": 20, "peer": 10, "ratio": 2, "lowest": 0.5, "highest": 6}


def test_it_drives_assay_and_a_real_llama_bench(programs, llama_cpp, tiny, tmp_path):
    model = write_gguf(tiny("llama"), tmp_path / "tiny.gguf", "Q8_0")
    peer = str(llama_cpp / "llama-bench")
    flags = ["--assay", programs / "assay", "--peer", peer, "--rounds", "2", "--prefill", "8", "--decode", "2"]
    output = subprocess.check_output([sys.executable, Path(__file__).with_name("compare.py"), model, *flags, "--json"])
    figures = json.loads(output)[peer]
    assert set(figures) == {"prefill", "decode"}
    assert all(0 < row["lowest"] <= row["ratio"] <= row["highest"] for row in figures.values())
