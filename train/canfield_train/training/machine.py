"""The hardware and versions that a run records."""

import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

_PACKAGES = (
    "canfield-env",
    "gymnasium",
    "numba",
    "numpy",
    "sb3-contrib",
    "stable-baselines3",
    "torch",
)


def describe_machine(device: torch.device) -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in _PACKAGES}
    return {
        "processor": _processor(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version()} | versions,
    }


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"^model name\s*: (.*)", listing.read_text(), re.M)
    return named[1] if named else platform.processor()
