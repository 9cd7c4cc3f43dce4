"""Linux system calls for the emulator's network namespaces, through ctypes: ``os`` has them from 3.12.

A namespace is passed around as an open file descriptor.
"""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NEW_USER = 0x10000000
_NEW_NET = 0x40000000
_SET_PARENT_DEATH_SIGNAL = 1


def _call(name: str, *arguments: int) -> None:
    """Call a function of the C library, and raise OSError if it fails."""
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def leave_host_network() -> None:
    """Move this single-threaded process, for good, into namespaces in which it may create networks."""
    try:
        # Root needs no user namespace, and in one would lose its access to other users' files.
        _call("unshare", _NEW_NET)
    except PermissionError:
        user = os.geteuid()
        group = os.getegid()
        _call("unshare", _NEW_USER | _NEW_NET)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def new_network() -> int:
    """Enter a new network namespace. It lasts as long as the returned descriptor, or a process in it."""
    _call("unshare", _NEW_NET)
    return current_network()


def current_network() -> int:
    """Open a descriptor of this thread's network namespace."""
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def enter_network(descriptor: int) -> None:
    """Move this thread into a network namespace."""
    _call("setns", descriptor, _NEW_NET)


@contextmanager
def inside_network(descriptor: int) -> Iterator[None]:
    """Move this thread to a namespace, and back afterwards."""
    before = current_network()
    try:
        enter_network(descriptor)
        yield
    finally:
        enter_network(before)
        os.close(before)


def die_with(parent: int) -> None:
    """Have the kernel kill this process when ``parent`` ends, however it ends."""
    _call("prctl", _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
