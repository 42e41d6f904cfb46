"""Keeps the C libraries under NumPy from deciding how fabdiff ends."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

from fabdiff.base.errors import ExitCode


@contextmanager
def restrained() -> Iterator[None]:
    """Short of memory, OpenBLAS raises SIGINT for a thread, or calls exit(1) for a buffer."""
    # putenv() leaves os.environ as it is, and that is what the user's programs are given.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(ExitCode.FAILED), None)
    try:
        yield
    finally:
        # The newest handler runs first, and this one ends the process with the status it was given.
        libc.on_exit(libc["_exit"], None)
