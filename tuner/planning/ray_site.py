"""Finding the places for trials on a Ray cluster."""

import logging
import os
import re
import signal
import socket
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import psutil

from spectune.errors import InputError
from spectune.planning.deployment import read_deployment
from spectune.planning.site import Site, survey

# Ray reads these as it is imported.
_RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise a wrong port, or a dead cluster that `auto` finds, is tried for many minutes.
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_py_gcs_connect_timeout_s": "10",
}
# Despite log_to_driver=False, a dying node's log is printed to standard output, where --json goes.
_SKIP_EVERY_LINE = {"RAY_DEDUP_LOGS": "1", "RAY_DEDUP_LOGS_SKIP_REGEX": "^"}
os.environ.update({**_RAY_SETTINGS, **os.environ, **_SKIP_EVERY_LINE})

try:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise InputError("--ray needs Ray. Install spectune's `ray` extra here and on every node.") from None

_SURVEY_TIMEOUT_S = 120
#: By default a Ray worker that exits kills its children, so a trial's process could not stop its server.
_WORKER_ENV = {"RAY_kill_child_processes_on_worker_exit": "0"}


def on_node(function: Callable[..., Any], node: str, gpus: int, **options: Any) -> Any:
    """A Ray task that runs once, on that node, with that many GPUs assigned by Ray."""
    strategy = NodeAffinitySchedulingStrategy(node, soft=False)
    # One call to a worker: it ends with its trial, and its GPU variables are never inherited.
    task = ray.remote(max_calls=1, max_retries=0)(function)
    return task.options(num_cpus=1, num_gpus=gpus, scheduling_strategy=strategy, **options)


def _connect(address: str) -> None:
    if address != "auto":
        host, _, port = address.rpartition(":")
        if not re.fullmatch(r"[\w.:%\[\]-]+", host) or not port.isdecimal():
            raise InputError("--ray takes the head node's HOST:PORT, or `auto` on a node of the cluster.")
        try:
            # Quicker than Ray at finding a dead address, and it names the cause.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, OverflowError) as error:
            raise InputError(f"No Ray cluster answers at {address} ({error}). Check `ray status`.") from None
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(
            address,
            log_to_driver=False,
            logging_level=logging.ERROR,
            ignore_reinit_error=True,
            runtime_env={"env_vars": _WORKER_ENV},
        )
    except ray.exceptions.RayError as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot join the Ray cluster at {address}: {str(error).rstrip('.')}. Run spectune on one of its "
            "nodes, and give the port of `ray start --head` (6379 by default), not the dashboard's."
        ) from None
    # Ray puts in a handler of its own, which exits without saying how to resume.
    if on_sigterm is not None and signal.getsignal(signal.SIGTERM) != on_sigterm:
        signal.signal(signal.SIGTERM, on_sigterm)


def _survey_node(vllm_command: str, gpus_per_server: int) -> tuple[Site, set[str]]:
    """Also the names of the node's own variables for vLLM."""
    # Less what Ray has set since the worker started, such as OMP_NUM_THREADS.
    variables = read_deployment("", ()).env.keys() & psutil.Process().environ().keys()
    return survey(vllm_command, None, gpus_per_server), variables


def survey_cluster(address: str, vllm_command: str, gpus_per_server: int, given: Collection[str]) -> Site:
    """The largest set of nodes with like GPUs and one vLLM version: only their speeds can be compared."""
    _connect(address)
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    gpus = gpus_per_server if any(node["Resources"].get("GPU") for node in nodes) else 0
    nodes = sorted((n for n in nodes if n["Resources"].get("GPU", 0) >= gpus), key=lambda n: n["NodeID"])
    surveys = [
        on_node(_survey_node, node["NodeID"], gpus).remote(vllm_command, gpus_per_server) for node in nodes
    ]
    ray.wait(surveys, num_returns=len(surveys), timeout=_SURVEY_TIMEOUT_S)

    alike: defaultdict[str, list[Site]] = defaultdict(list)
    notes = []
    for node, pending in zip(nodes, surveys, strict=True):
        try:
            site, variables = ray.get(pending, timeout=0)
        except ray.exceptions.RayError as error:
            is_busy = isinstance(error, TimeoutError)
            if is_busy:  # Ray can abort this process if a task is cancelled just as it ends.
                ray.cancel(pending)
            why = "it is busy" if is_busy else getattr(error, "cause", error)
            notes.append(f"Ray node {node['NodeManagerAddress']} is left out: {why}")
            continue
        if ignored := ", ".join(sorted(variables.difference(given))):
            notes.append(
                f"Ray node {node['NodeManagerAddress']} sets {ignored}, which trials will not get. "
                "To have a variable measured and exported, set it where spectune runs."
            )
        count = int(min(node["Resources"]["GPU"] // gpus, node["Resources"]["CPU"])) if gpus else 1
        places = (replace(site.places[0], ray_node=node["NodeID"]),) * count
        alike[site.machine.model_dump_json()].append(replace(site, places=places))
    if not alike:
        raise InputError(" ".join([f"No Ray node can run a server on {gpus} GPUs.", *notes]))

    chosen, *others = sorted(alike.items(), key=lambda item: (-sum(len(s.places) for s in item[1]), item[0]))
    for _, sites in others:
        machine = sites[0].machine
        notes.append(
            f"Ray nodes with {machine.device} and vLLM {machine.vllm_version} are left out: they differ."
        )
    places = tuple(place for site in chosen[1] for place in site.places)
    return replace(chosen[1][0], places=places, notes=tuple(notes))
