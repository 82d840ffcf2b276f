"""Steers the stand-in for NVIDIA's library, nvml_stand_in.cc, which describes the files."""

from collections.abc import Mapping
from pathlib import Path

# Values of nvmlReturn_t.
NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
GPU_IS_LOST = 15
LIB_RM_VERSION_MISMATCH = 18
UNKNOWN = 999

GIB = 1 << 30
BUSY_GPU = {
    "name": "NVIDIA H100 80GB HBM3",
    "percent": "87 40",  # Of the cores, and of the memory's bus.
    "memory": f"{20 * GIB} {GIB} {80 * GIB}",  # Allocated, reserved and total.
    "celsius": "61",
    "milliwatts": "312500",
    "reasons": "4",  # The power cap.
}


class StandInDriver:
    """A program that has `environment` finds these GPUs, and sees each change at its next reading."""

    def __init__(self, programs: Path, folder: Path, age: str = "new") -> None:
        self.folder = folder
        self.environment = {"LD_LIBRARY_PATH": str(programs / f"nvml_{age}"), "NVML_STAND_IN": str(folder)}

    def add(self, index: int, **changes: str | bytes | int | None) -> None:
        """A busy GPU, apart from the changes. None makes a reading unsupported."""
        (self.folder / str(index)).mkdir(parents=True)
        self.change(index, {**BUSY_GPU, **changes})

    def change(self, index: int, files: Mapping[str, str | bytes | int | None]) -> None:
        for name, value in files.items():
            file = self.folder / str(index) / name
            if value is None:
                file.unlink(missing_ok=True)
            else:
                draft = file.with_suffix(".draft")
                draft.write_bytes(value if isinstance(value, bytes) else str(value).encode())
                draft.replace(file)

    def fail_to_start(self, error: int) -> None:
        (self.folder / "init_error").write_text(str(error))
