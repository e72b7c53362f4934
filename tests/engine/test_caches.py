import os
import time

import pytest

from spectune.engine import caches, server
from spectune.engine.caches import Caches
from tests.studies import wait_until


@pytest.fixture
def new(tmp_path):
    return lambda: Caches({"VLLM_CACHE_ROOT": str(tmp_path)})


@pytest.fixture
def used(new):
    def use(key, size=0, idle_s=0):
        launch = new()
        folder = launch.hold_own(key)
        (folder / "graph").write_bytes(bytes(size))
        os.utime(folder / "spectune.lock", (time.time() - idle_s,) * 2)
        launch.release()
        return folder

    return use


def test_only_compiled_graphs_are_private_and_removal_follows_no_link(tmp_path, used):
    for name in ("torch_compile_cache", "assets", "spectune/notes"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "file").touch()
    (tmp_path / "spectune" / f"once-{'0' * 16}").symlink_to(tmp_path / "assets")
    own = used("key")
    assert ((own / "assets/file").exists(), (own / "torch_compile_cache").exists()) == (True, False)
    assert not used("key", idle_s=caches.MOST_IDLE_S + 9).exists()
    assert [path.name for path in (tmp_path / "assets").iterdir()] == ["file"]
    assert len(list((tmp_path / "spectune").iterdir())) == 2


def test_the_longest_unused_go_first_and_none_that_is_in_use(new, used, monkeypatch):
    monkeypatch.setattr(caches, "MOST_BYTES", 25_000)
    running = new()
    busy = running.hold_own("busy")
    (busy / "graph").write_bytes(bytes(30_000))
    os.utime(busy / "spectune.lock", (0, 0))
    folders = [used(key, 10_000, idle_s) for key, idle_s in (("a", 50), ("b", 90), ("c", 0))]
    assert [folder.exists() for folder in (busy, *folders)] == [True, True, False, True]
    assert [used("c", 20_000).exists(), folders[0].exists()] == [True, False]


def test_a_sweeps_cache_goes_with_its_launch_even_a_killed_one(new, used):
    killed = new()
    folder = killed.hold_own("sweep:1")
    assert (used("sweep:2").exists(), folder.exists()) == (False, True)
    del killed
    used("other")
    assert not folder.exists()


def test_retired_caches_stay_until_the_last_study_ends_and_a_launch_revives_one(new, used):
    folders = [used(key) for key in ("loser", "revived", "winner")]
    with new().for_study():
        with (study := new()).for_study():
            study.retire(["loser", "revived", "never launched"])
        assert all(folder.exists() for folder in folders)
        used("revived")
    assert [folder.exists() for folder in folders] == [False, True, True]


def test_a_launch_and_a_study_do_without_a_cache_that_cannot_be_made(tmp_path, new):
    (tmp_path / "spectune").touch()
    with (study := new()).for_study():
        assert study.hold_common() is None
        study.release()
        study.retire(["key"])


@pytest.mark.parametrize("given", [{}, {"TRITON_CACHE_DIR": "/users/own"}])
def test_servers_share_tritons_cache_and_leave_no_sweeps(tmp_path, monkeypatch, given):
    monkeypatch.delenv("TRITON_CACHE_DIR", raising=False)
    # It would end the processes of other tests too.
    monkeypatch.setattr(server, "end_descendants", lambda _: None)
    env, root = {"VLLM_CACHE_ROOT": str(tmp_path / "cache"), **given}, tmp_path / "cache/spectune"
    for key in (None, "sweep:1"):
        spec = server.ServerSpec(("sh", "-c", "echo $TRITON_CACHE_DIR"), "model: m", env, key)
        (launch := server.Server(spec, tmp_path, tmp_path / "log")).stop(0)
        wait_until(lambda launch=launch: launch.exit_status is not None)
    expected = given.get("TRITON_CACHE_DIR", str(root / "common/triton"))
    assert (tmp_path / "log").read_text().split() == [expected] * 2
    assert list(root.iterdir()) == [root / "common"]
