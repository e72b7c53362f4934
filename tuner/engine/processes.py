"""Keeping hold of every process that a server starts, and ending them."""

import contextlib
import ctypes
import signal
import sys
import time

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    """Engine processes that outlive their parent become this process's children, not init's."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def end_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _living_descendants() -> list[psutil.Process]:
    living = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def file_limit_short_of(connections: int) -> int | None:
    """The open-file limit of a listening descendant that has no room for so many connections."""
    try:
        all_sockets = psutil.net_connections("tcp")
    except (psutil.Error, OSError):
        return None
    for process in _living_descendants():
        with contextlib.suppress(psutil.Error):
            limit, _ = process.rlimit(psutil.RLIMIT_NOFILE)
            sockets = [each for each in all_sockets if each.pid == process.pid]
            ports = {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
            accepted = sum(each.laddr in ports and bool(each.raddr) for each in sockets)
            if ports and 0 < limit <= process.num_fds() - accepted + connections:
                return int(limit)
    return None


def end_descendants(grace_s: float) -> None:
    """Ask this process's children to stop, and kill whatever is left below it after the grace.

    vLLM shuts its own workers down in order, so a process is signalled only once its parent has gone.
    """
    own = psutil.Process().pid
    asked: set[psutil.Process] = set()
    deadline = time.monotonic() + grace_s
    # A process stuck in a GPU driver ignores even SIGKILL, so the wait for that ends too.
    while (living := _living_descendants()) and time.monotonic() < deadline + 30:
        for process in living:
            with contextlib.suppress(psutil.NoSuchProcess):
                if time.monotonic() > deadline:
                    process.kill()
                elif process not in asked and process.ppid() == own:
                    process.terminate()
                    asked.add(process)
        time.sleep(0.02)
