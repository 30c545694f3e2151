"""Asking glibc's allocator to hold less, in a command that counts much. With any other allocator this does nothing."""

import ctypes
import platform

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_between_threads() -> None:
    """Use one heap, so that what one thread has freed serves the others."""
    if _libc:
        _libc.mallopt(_M_ARENA_MAX, 1)


def release_unused() -> None:
    """Hand the heap's free pages back to the system."""
    if _libc:
        _libc.malloc_trim(0)
