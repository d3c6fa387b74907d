"""Describe the machine on which the benchmarks run."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

from measuring import show

model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
hardware = {"processor": f"{model[1] if model else ''} ({platform.machine()})", "cores": os.cpu_count()}
software = {name: version(name) for name in ("numba", "onnxruntime", "scikit-learn", "pandas", "paho-mqtt")}
show(
    [
        hardware
        | {"GB": round(psutil.virtual_memory().total / 2**30), "Python": platform.python_version()}
        | software
    ]
)
