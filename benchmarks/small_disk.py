"""A small disk in memory, which only this process and its children see."""

import ctypes
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

_NEW_USER = 0x10000000
_NEW_MOUNTS = 0x20000
_RECURSIVELY_PRIVATE = 0x4000 | 0x40000


def in_a_fork(function: Callable[..., Any], *arguments: Any) -> Any:
    """A process with threads cannot enter a user namespace."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def mount_small_disk(folder: Path, nbytes: int) -> None:
    folder.mkdir()
    libc = ctypes.CDLL(None, use_errno=True)
    user = os.geteuid()
    group = os.getegid()
    if libc.unshare(_NEW_MOUNTS) != 0:
        _check(libc.unshare(_NEW_USER | _NEW_MOUNTS))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _check(libc.mount(None, b"/", None, ctypes.c_ulong(_RECURSIVELY_PRIVATE), None))
    _check(libc.mount(b"tmpfs", os.fsencode(folder), b"tmpfs", ctypes.c_ulong(0), b"size=%d" % nbytes))


def _check(status: int) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
