"""A real Ray cluster on loopback, whose nodes have stand-in GPUs.

A child process holds the cluster, because Ray reads its settings when it is imported. It adds a node for
each line of its standard input, and stops them all when that closes.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

_PRIVATE_CLUSTER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray swaps 127.0.0.1 for the address that routes to the internet, and listens there.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # A node that finds a TPU asks Google's metadata server about it.
    "TPU_VISIBLE_CHIPS": "",
    # The token is made in the cluster's own HOME.
    "RAY_AUTH_MODE": "token",
}
#: A dead node is noticed in seconds, not in a minute.
_HEALTH_CHECKS = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


class RayCluster:
    def __init__(self, env):
        # Not under pytest's folder: the paths of Ray's sockets must be short.
        self._home = tempfile.TemporaryDirectory(prefix="ray")
        home = Path(self._home.name)
        # Without this file Ray asks the clouds' metadata servers where it is, even with reports turned off.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        # A developer's RAY_ADDRESS must not lead `auto` to another cluster.
        env = {name: value for name, value in env.items() if not name.startswith("RAY_")}
        self.env = {**env, **_PRIVATE_CLUSTER, **dict.fromkeys(["HOME", "TMPDIR", "RAY_TMPDIR"], str(home))}
        self.address = None
        self._holder = subprocess.Popen(
            [sys.executable, "-P", __file__],
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def add_node(self, path, gpus, **variables):
        """`path` finds the node's `amd-smi`, and Ray is given only `gpus`. Returns the node's raylet."""
        env = {"PATH": path, "CUDA_VISIBLE_DEVICES": ",".join(map(str, gpus)), **variables}
        print(json.dumps([env, len(gpus)]), file=self._holder.stdin, flush=True)
        self.address, raylet = json.loads(self._holder.stdout.readline())
        return psutil.Process(raylet)

    def processes(self):
        return psutil.Process(self._holder.pid).children(recursive=True)

    def close(self):
        started = self.processes()
        self._holder.communicate(timeout=60)
        for process in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(started, timeout=2)
        self._home.cleanup()


def _hold_cluster():
    from ray.cluster_utils import Cluster

    # Ray's processes inherit standard output, and must not write between the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    cluster = Cluster()
    inherited = dict(os.environ)
    for line in sys.stdin:
        env, gpus = json.loads(line)
        os.environ.clear()
        os.environ.update({**inherited, **env})
        node = cluster.add_node(
            node_ip_address="127.0.0.1",
            num_cpus=gpus,
            num_gpus=gpus,
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
            _system_config=None if cluster.head_node else dict(_HEALTH_CHECKS),
        )
        print(
            json.dumps([cluster.address, node.all_processes["raylet"][0].process.pid]),
            file=replies,
            flush=True,
        )
    for node in reversed(cluster.list_all_nodes()):
        node.kill_all_processes(check_alive=False, wait=True)


if __name__ == "__main__":
    _hold_cluster()
