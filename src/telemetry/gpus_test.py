"""The real loading code, against a stand-in for NVIDIA's library."""

import contextlib
import ctypes.util
import json
import os
import subprocess

import pytest

from src.telemetry import nvml_stand_in as nvml
from src.telemetry.nvml_stand_in import GIB, StandInDriver

# The bits of NVML's documentation.
REASONS = {
    "applications_clocks_setting": 0x2,
    "sw_power_cap": 0x4,
    "hw_slowdown": 0x8,
    "sync_boost": 0x10,
    "sw_thermal_slowdown": 0x20,
    "hw_thermal_slowdown": 0x40,
    "hw_power_brake_slowdown": 0x80,
    "display_clock_setting": 0x100,
}


@pytest.fixture(params=["new", "old"])
def age(request):
    return request.param


@pytest.fixture
def driver(programs, tmp_path, age):
    return StandInDriver(programs, tmp_path, age)


@pytest.fixture
def reader(programs):
    """Gives a function that reads the GPUs, each time in the same process. That must end well and in silence."""

    @contextlib.contextmanager
    def start(environment):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen([programs / "gpus_tool"], env={**os.environ, **environment}, bufsize=0, **pipes) as tool:

            def read():
                tool.stdin.write(b"\n")
                return json.loads(tool.stdout.readline())

            yield read
            assert tool.communicate(timeout=60) == (b"", b"")
            assert tool.returncode == 0

    with contextlib.ExitStack() as tools:
        yield lambda environment: tools.enter_context(start(environment))


def test_readings_come_in_base_units(driver, reader, age):
    driver.add(0)
    driver.add(1, name="Tesla T4", percent="0 0", milliwatts=9001)
    first, second = reader(driver.environment)()
    assert first == {
        "index": 0,
        "name": "NVIDIA H100 80GB HBM3",
        "utilization": 0.87,
        "used": (21 if age == "old" else 20) * GIB,
        "total": 80 * GIB,
        "celsius": 61,
        "watts": 312.5,
        "reasons": {name: name == "sw_power_cap" for name in REASONS},
    }
    assert second == {**first, "index": 1, "name": "Tesla T4", "utilization": 0, "watts": 9.001}


def test_each_throttle_reason_has_its_bit_and_idling_is_none(driver, reader):
    driver.add(0)
    read = reader(driver.environment)
    for mask in [0, 0x1, *REASONS.values(), 0x48, 1 << 40]:
        driver.change(0, {"reasons": mask})
        assert read()[0]["reasons"] == {name: bool(mask & bit) for name, bit in REASONS.items()}


@pytest.mark.parametrize(
    ("unsupported", "absent"),
    [
        ("percent", ["utilization"]),
        ("memory", ["used", "total"]),
        ("celsius", ["celsius"]),
        ("milliwatts", ["watts"]),
        ("reasons", ["reasons"]),
    ],
)
def test_an_unsupported_reading_is_left_out(driver, reader, unsupported, absent):
    driver.add(0, **{unsupported: None})
    driver.add(1)
    partial, whole = reader(driver.environment)()
    assert whole.keys() - partial.keys() == set(absent)
    assert {**whole, **partial, "index": 1} == whole


@pytest.mark.parametrize(
    ("name", "shown"),
    [('RTX "A\\B"', 'RTX "A\\B"'), ("x" * 95, "x" * 95), (b"\xf8\x95T4\n\x1b", "??T4??"), (None, "unknown")],
)
def test_a_name_is_always_text(driver, reader, name, shown):
    driver.add(0, name=name)
    assert reader(driver.environment)()[0]["name"] == shown


def test_a_gpu_that_drops_off_leaves_the_others_their_indexes(driver, reader):
    for index in range(3):
        driver.add(index, celsius=50 + index)
    read = reader(driver.environment)
    before = read()
    driver.change(1, {"error": nvml.GPU_IS_LOST})
    assert read() == [before[0], before[2]]
    driver.change(1, {"error": None})
    assert read() == before


def test_a_failed_reading_is_not_the_last_one_again(driver, reader):
    driver.add(0, name="T4")
    read = reader(driver.environment)
    assert read()[0]["celsius"] == 61
    driver.change(0, {"error": nvml.UNKNOWN})
    assert read() == [{"index": 0, "name": "T4"}]


@pytest.mark.parametrize("error", [nvml.NO_PERMISSION, nvml.GPU_IS_LOST])
def test_a_gpu_that_cannot_be_opened_is_passed_over(driver, reader, error):
    driver.add(0, error=error)
    driver.add(1)
    assert [gpu["index"] for gpu in reader(driver.environment)()] == [1]


@pytest.mark.parametrize("error", [nvml.DRIVER_NOT_LOADED, nvml.LIB_RM_VERSION_MISMATCH])
def test_a_driver_that_does_not_start_has_no_gpus(driver, reader, error):
    driver.add(0)
    driver.fail_to_start(error)
    assert reader(driver.environment)() == []


def test_an_empty_library_has_no_gpus(reader, tmp_path):
    (tmp_path / "libnvidia-ml.so.1").touch()
    assert reader({"LD_LIBRARY_PATH": str(tmp_path)})() == []


def test_no_library_has_no_gpus(reader):
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has NVIDIA's library")
    assert reader({"LD_LIBRARY_PATH": ""})() == []
