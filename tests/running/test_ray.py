import contextlib
import ipaddress
import json
import signal
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.ray_cluster import RayCluster
from tests.stand_in.scenario import COMMAND, Behaviour
from tests.stand_in.smi import FakeGpu, Machine
from tests.studies import wait_until

pytestmark = pytest.mark.services

#: Each node has four GPUs and gives Ray a different one, so a launch's GPU also tells its node.
HEAD_GPU, SECOND_GPU = "2", "1"


@pytest.fixture
def cluster(study):
    with contextlib.closing(RayCluster(study.env)) as cluster:
        path = Machine([FakeGpu()] * 4).install(study.root / "bin")
        cluster.add_node(path, [HEAD_GPU])
        cluster.second_raylet = cluster.add_node(path, [SECOND_GPU])
        study.env = cluster.env
        yield cluster


def on(cluster):
    return "--ray", cluster.address, "--concurrency", "1"


def gpu_of(launch):
    return launch["env"]["HIP_VISIBLE_DEVICES"]


def launches_under_load(study):
    asked = {request["pid"] for request in study.requests}
    return [launch for launch in study.launches if launch["pid"] in asked]


def test_a_study_runs_on_like_nodes_on_the_gpus_that_ray_assigns(study, cluster):
    unlike = Machine([FakeGpu("AMD Instinct MI355X", "gfx950")]).install(study.root / "unlike")
    cluster.add_node(unlike, ["0"])
    study.set_scenario(Behaviour("ngram", acceptance=0.95, draft_cost=0))
    done = study.run(*on(cluster))

    result = study.result
    assert (result.confirmed, result.speculative_config["method"]) == (True, "ngram")
    assert {gpu_of(launch) for launch in study.launches} == {HEAD_GPU, SECOND_GPU}
    assert "MI300X" in result.machine.device
    assert "MI355X and vLLM 0.36.0 are left out" in done.stderr
    logs = [(study.out / trial.log).read_text() for trial in [*result.trials, *result.confirmation]]
    assert len(logs) == len(study.launches)
    assert all(any(f"pid={launch['pid']})" in log for log in logs) for launch in study.launches)
    assert not study.living_servers()

    sockets = [each for process in cluster.processes() for each in sockets_of(process)]
    addresses = {
        end.ip.removeprefix("::ffff:") for each in sockets for end in (each.laddr, each.raddr) if end
    }
    assert addresses
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses), addresses


def sockets_of(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.net_connections()
    return []


def test_a_node_killed_mid_trial_costs_one_trial(study, cluster):
    winner = Behaviour("ngram", acceptance=0.95, draft_cost=0, fault="escaped_child")
    study.set_scenario(winner, Behaviour("none", fault="escaped_child"), step_ms=4)
    process = study.start(*on(cluster))
    try:
        wait_until(lambda: SECOND_GPU in map(gpu_of, launches_under_load(study)), seconds=180)
        for ray_process in [cluster.second_raylet, *cluster.second_raylet.children()]:
            ray_process.kill()
        assert process.wait(240) == 0, (study.root / "output.txt").read_text()
    finally:
        process.kill()

    result = study.result
    assert (result.confirmed, result.speculative_config["method"]) == (True, "ngram")
    assert "(raylet)" not in (study.root / "output.txt").read_text()
    assert sorted(map(gpu_of, study.launches)) == [SECOND_GPU, *[HEAD_GPU] * (result.launches - 1)]
    assert [trial.cause for trial in result.trials if trial.cause] == ["node_lost"]
    lost = next(launch for launch in study.launches if gpu_of(launch) == SECOND_GPU)
    assert any(f"pid={lost['pid']})" in log.read_text() for log in (study.out / "logs").iterdir())
    assert not study.living_servers()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_server_on_any_node_outlives_spectune(study, cluster, number):
    stuck = {"slowdown": 1000, "fault": "escaped_child"}
    study.set_scenario(Behaviour("ngram", **stuck), Behaviour("none", **stuck))
    process = study.start(*on(cluster))
    try:
        wait_until(lambda: len(launches_under_load(study)) == 2, seconds=180)
        process.send_signal(number)
        assert process.wait(30) == (-9 if number == signal.SIGKILL else 130)
    finally:
        process.kill()
    wait_until(lambda: not study.living_servers(), seconds=30)
    assert "Traceback" not in (study.root / "output.txt").read_text()
    wait_until(lambda: not list(Path(cluster.env["TMPDIR"]).glob("spectune-*")), seconds=30)


def test_auto_finds_the_cluster_of_this_machine(study, cluster):
    plan = study.run("--ray", "auto", verb="plan").stdout
    assert plan == study.run("--ray", cluster.address, verb="plan").stdout
    assert "MI300X" in plan


@pytest.fixture
def empty_cluster(study):
    with contextlib.closing(RayCluster(study.env)) as cluster:
        study.env = cluster.env
        yield cluster


def test_a_server_gets_the_variables_that_are_exported_and_the_secrets_of_its_node(study, empty_cluster):
    own = {"VLLM_ROCM_USE_AITER": "1", "VLLM_API_KEY": "key-of-the-node", "HF_TOKEN": "hf_of_the_node"}
    empty_cluster.add_node(Machine().install(study.root / "bin"), ["0"], **own)
    vllm = study.root / "vllm"
    vllm.write_text(f'#!/bin/sh\necho "threads=$OMP_NUM_THREADS token=$HF_TOKEN"\nexec {COMMAND} "$@"\n')
    vllm.chmod(0o755)
    study.set_scenario(Behaviour("ngram", acceptance=0.1, draft_cost=1))
    study.env["NCCL_MIN_NCHANNELS"] = "112"
    done = study.run(*on(empty_cluster), "--vllm", vllm, "--json")

    assert "sets VLLM_ROCM_USE_AITER, which trials will not get" in " ".join(json.loads(done.stdout)["notes"])
    baseline, given = study.result.trials[0], study.launches[0]["env"]
    assert baseline.env["NCCL_MIN_NCHANNELS"] == given["NCCL_MIN_NCHANNELS"] == "112"
    assert "VLLM_ROCM_USE_AITER" not in baseline.env | given
    threads = study.env.get("OMP_NUM_THREADS", "")
    assert f"threads={threads} token=[secret]" in (study.out / baseline.log).read_text()


_OTHER_JOB = """
import ray, sys, time
ray.init(sys.argv[1])
print(flush=True)
input()
def hold():
    yield
    time.sleep(600)
holding = ray.remote(num_gpus=1, num_cpus=0)(hold).remote()
ready, _ = ray.wait([holding], timeout=60)
print(bool(ready), flush=True)
input()
"""


@pytest.mark.parametrize("ending", ["budget", "interrupt"])
def test_a_trial_that_waits_behind_another_job_says_so_and_can_end(study, empty_cluster, ending):
    empty_cluster.add_node(Machine().install(study.root / "bin"), ["0"])
    study.set_scenario(Behaviour("ngram", acceptance=0.1, draft_cost=1))
    command = [sys.executable, "-c", _OTHER_JOB, empty_cluster.address]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=study.env, **pipes) as other:
        other.stdout.readline()
        process = study.start(*on(empty_cluster), *(["--budget", "45s"] if ending == "budget" else []))
        try:
            wait_until(lambda: study.launches)
            # A later task can overtake in Ray's queue, so the lock keeps the next trial out of it for now.
            with contextlib.closing(sqlite3.connect(study.out / "study.db", timeout=30)) as database:
                database.execute("BEGIN IMMEDIATE")
                print(file=other.stdin, flush=True)
                assert other.stdout.readline() == "True\n"
            wait_until(lambda: "waiting for Ray" in (study.root / "output.txt").read_text())
            if ending == "interrupt":
                process.send_signal(signal.SIGINT)
            assert process.wait(90) == (0 if ending == "budget" else 130)
        finally:
            process.kill()
            print(file=other.stdin, flush=True)
    assert (len(study.launches), study.result.finished) == (1, ending == "budget")


def test_nodes_that_cannot_run_vllm_say_why(study, cluster):
    error = study.run(*on(cluster), "--vllm", study.root / "no-such-vllm", verb="plan", status=2).stderr
    assert "No Ray node can run a server" in error
    assert "no-such-vllm" in error


def test_a_port_that_is_not_rays_is_given_up(study, empty_cluster):
    study.env["RAY_AUTH_MODE"] = "disabled"
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        process = study.start("--ray", address)
        try:
            assert process.wait(120) == 2
        finally:
            process.kill()
    assert f"Cannot join the Ray cluster at {address}" in (study.root / "output.txt").read_text()


def test_a_dead_address_is_refused(study):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert f"No Ray cluster answers at {address}" in study.run("--ray", address, status=2).stderr
    assert not study.out.exists()
