"""Keeps our own file descriptors out of the reach of tests."""

from __future__ import annotations

import fcntl
import resource


def private_copy(fd: int) -> int:
    """Duplicates a descriptor. The copy closes on exec, and its number is above those that tests tend to hard-code."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, min(100, limit // 2))
