"""Telling a stale lock from a running build. The times are given, so nothing waits."""

import os
import subprocess

import pytest

from spectune.engine.aiter_locks import AiterLocks


@pytest.fixture
def lock(tmp_path):
    (tmp_path / "build" / "module_moe" / "build").mkdir(parents=True)
    (tmp_path / "build" / "lock_module_moe").touch()
    return tmp_path / "build" / "lock_module_moe"


def waiting_for(lock, *later):
    locks = AiterLocks()
    for line in (f"[aiter] [pid=7 pname=VllmWorker-1] waiting for baton release at {lock}", *later):
        locks.read(line)
    locks.look(0)
    return locks


def stale_after_a_minute(locks):
    locks.look(60)
    return locks.stale(idle_by=15)


def test_a_lock_that_nobody_holds_is_stale_once_it_has_lain_long_enough(lock):
    locks = waiting_for(lock, "INFO [loggers.py:1] another worker goes on")
    assert locks.stale(idle_by=-1) == []
    assert stale_after_a_minute(locks) == [lock]


def test_a_lock_is_live_for_as_long_as_another_server_has_it_open(lock):
    with lock.open():
        locks = waiting_for(lock)
        assert stale_after_a_minute(locks) == []
    locks.look(62)
    assert (locks.stale(idle_by=61), locks.stale(idle_by=62)) == ([], [lock])


def test_a_build_on_another_host_shows_in_its_files(lock):
    locks = waiting_for(lock)
    built = lock.with_name("module_moe") / "build" / "kernel.o"
    built.touch()
    os.utime(built, (0, lock.stat().st_mtime + 30))
    assert stale_after_a_minute(locks) == []


def test_a_lock_that_was_released_is_waited_for_no_more(lock):
    locks = waiting_for(lock)
    lock.unlink()
    assert (stale_after_a_minute(locks), locks.is_busy) == ([], False)


def test_a_builder_can_itself_wait_for_the_stale_lock_inside_its_folder(lock):
    inner = lock.with_name("module_moe") / "build" / "lock"
    inner.touch()
    locks = waiting_for(
        lock, "[aiter] start build [module_moe] under /b", f"waiting for baton release at {inner}"
    )
    assert stale_after_a_minute(locks) == [inner]


@pytest.mark.parametrize(
    ("later", "is_stale"),
    [
        ("INFO [shm_broadcast.py:8] No available shared memory broadcast block found in 60 seconds.", True),
        ("[aiter] start build [module_moe] under /b", False),
        ("[aiter] import [module_moe] under /b", False),
    ],
)
def test_a_lock_out_of_sight_is_judged_by_the_log(tmp_path, later, is_stale):
    locks = waiting_for(tmp_path / "elsewhere" / "lock_module_moe", later)
    assert bool(stale_after_a_minute(locks)) == is_stale


@pytest.mark.parametrize(
    ("owner", "mode", "is_removed"), [("", "r", True), ("7\nhere", "r+", True), ("7\nelsewhere", "r", False)]
)
def test_a_lock_that_the_server_only_read_is_not_its_own(lock, owner, mode, is_removed):
    lock.write_text(owner)
    locks = AiterLocks()
    with lock.open(mode) as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[file.fileno()]):
        locks.note_own()
    locks.release_own()
    assert lock.exists() != is_removed


@pytest.mark.parametrize("path", ["//", "/a\0b/lock", "/nowhere/lock_"])
def test_a_garbled_path_is_no_lock(path):
    assert not waiting_for(path).is_busy
