import contextlib
import ipaddress
import signal
import socket

import psutil
import pytest

from tests.ray_cluster import RayCluster
from tests.stand_in.scenario import Behaviour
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
    assert "MI355X and vLLM 0.32.0 are left out" in done.stderr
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
    # Four launches make this study, so just one was made again.
    assert sorted(map(gpu_of, study.launches)) == [SECOND_GPU, *[HEAD_GPU] * 4]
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


def test_nodes_that_cannot_run_vllm_say_why(study, cluster):
    error = study.run(*on(cluster), "--vllm", study.root / "no-such-vllm", verb="plan", status=2).stderr
    assert "No Ray node can run a server" in error
    assert "no-such-vllm" in error


def test_a_dead_address_is_refused(study):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert f"No Ray cluster answers at {address}" in study.run("--ray", address, status=2).stderr
    assert not study.out.exists()
