"""What keeps a first run short: a function that kernels share is compiled only once."""

import os
import subprocess
import sys

PROGRAM = """
import sys

import numpy as np
from numba.core import event

from motefuse.jit import inlined, kernel

@inlined
def between(values, low, high):
    return max(low, min(values[0], values[1], high))

@kernel
def first(values):
    return between(values, -5, 7), between(values, values[1], 1 << 40)

@kernel
def second(values):
    return between(values, np.int8(-100), -20)

with event.install_recorder("numba:compile") as recorder:
    print(globals()[sys.argv[1]](np.int32([-9, 3])))
for _, compiling in recorder.buffer:
    if compiling.is_start:
        print(compiling.data["dispatcher"].py_func.__name__)
"""


def test_an_inlined_function_is_compiled_once_for_all_integers_kernels_and_processes(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(name):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, tmp_path / "program.py", name]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    assert run("first") == ["(-5, 3)", "first", "between"]
    assert run("second") == ["-20", "second"]
