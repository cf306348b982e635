"""Compiling on two cores at a first start. numba compiles one kernel at a time in a process."""

import subprocess
import sys
from collections.abc import Callable
from multiprocessing import parent_process

from canfield_env.jit.cache import cache_is_empty
from canfield_env.jit.threads import available_cpus


def compile_in_parallel(here: Callable[[], object], elsewhere: Callable[[], object]) -> None:
    """Call `here`, while a second process calls `elsewhere` and so fills the cache.

    `elsewhere` is a function of the module whose kernels it runs. Neither is called once those are
    cached, or with no core to spare. If the second process fails, that costs only time.
    """
    module, name = elsewhere.__module__, elsewhere.__name__
    if parent_process() is not None or not cache_is_empty(module) or available_cpus() < 2:
        return
    # Not multiprocessing, which would run the user's script again. -P ignores the current folder.
    command = [sys.executable, "-P", "-c", f"from {module} import {name}; {name}()"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            here()
            process.wait()
        finally:
            process.kill()
