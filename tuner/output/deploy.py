"""A trial as a Docker Compose service or a Kubernetes deployment.

Images, devices and privileges follow https://docs.vllm.ai/en/stable/deployment/docker/ and vLLM's
installation pages for ROCm and CPUs.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from packaging.version import InvalidVersion, Version

from spectune.core.machine import Machine
from spectune.engine.config_file import command_line, portable_config
from spectune.engine.secret_references import spelt
from spectune.errors import InputError
from spectune.output import verdict
from spectune.output.result import Result, TrialResult
from spectune.planning.local_files import named_paths

IMAGES = {"rocm": "vllm/vllm-openai-rocm", "cuda": "vllm/vllm-openai", "cpu": "vllm/vllm-openai-cpu"}
GPU_RESOURCES = {"rocm": "amd.com/gpu", "cuda": "nvidia.com/gpu"}
CAPABILITIES = {"rocm": "SYS_PTRACE", "cpu": "SYS_NICE"}
#: Stated, because an image given with --image may have another entrypoint or none.
ENTRYPOINT = ("vllm", "serve")
HUB_CACHE = "/root/.cache/huggingface"
PROBE_PERIOD_S = 10
#: A first start also downloads the weights, which the study's launches may not have had to.
LEAST_STARTUP_S = 3600
#: Where vLLM's images keep the libraries that their own variables name. A mount would hide those.
_IN_THE_IMAGE = re.compile(r"/(usr|lib|lib64|opt/venv|opt/rocm[\w.-]*)/")

#: The documents, and what the user must know to apply them.
Manifest = tuple[list[dict[str, Any]], list[str]]


@dataclass(frozen=True)
class Container:
    image: str
    arguments: list[str]
    #: The one address that the deployment listened on, or None for all.
    host: str | None
    port: int
    uses_tls: bool
    #: Paths on the host, mounted at the same place, and whether each is read-only.
    mounts: dict[str, bool]


def compose(result: Result, trial: TrialResult, image: str | None) -> Manifest:
    container = _container(result, trial, image)
    environment: dict[str, str | None] = {"HF_TOKEN": None}
    environment |= {name: _literal(value) for name, value in trial.env.items()}
    environment |= {name: _required(name) for name in result.secret_variables}
    port: dict[str, Any] = {"target": container.port, "published": str(container.port)}
    if container.host:
        port["host_ip"] = "127.0.0.1" if container.host == "localhost" else container.host
    binds = [
        {"type": "bind", "source": _literal(path), "target": _literal(path), "read_only": read_only}
        for path, read_only in container.mounts.items()
    ]
    service = {
        "image": _literal(container.image),
        "entrypoint": list(ENTRYPOINT),
        "command": [spelt(argument, _literal, _required) for argument in container.arguments],
        "environment": environment,
        "ports": [port],
        "volumes": [f"${{HF_HOME:-~/.cache/huggingface}}:{HUB_CACHE}", *binds],
        "ipc": "host",
        "restart": "unless-stopped",
        **_compose_hardware(result.machine),
    }
    steps = ["Start it with `docker compose up`."]
    if result.secret_variables:
        steps.append(f"First export these secrets: {', '.join(result.secret_variables)}.")
    return [{"services": {"vllm": service}}], steps


def kubernetes(result: Result, trial: TrialResult, image: str | None) -> Manifest:
    container = _container(result, trial, image)
    name = _kubernetes_name(result.model)
    server = verdict.sweep_of(result, trial.number) or trial
    startup_s = max(LEAST_STARTUP_S, math.ceil(3 * server.seconds.get("launch", 0)))
    deployment = {
        "replicas": 1,
        # A rolling update would wait for GPUs that the old pod holds.
        "strategy": {"type": "Recreate"},
        "progressDeadlineSeconds": startup_s + 600,
        "selector": {"matchLabels": {"app": name}},
        "template": {
            "metadata": {"labels": {"app": name}},
            "spec": _pod(result, trial, container, name, startup_s),
        },
    }
    service = {"selector": {"app": name}, "ports": [{"port": container.port, "targetPort": "api"}]}
    documents = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": deployment},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service},
    ]
    steps = [f"A gated model needs the key HF_TOKEN in a Secret named {name}."]
    if result.secret_variables:
        steps.append(f"The pod starts only once that Secret has {', '.join(result.secret_variables)}.")
    if container.mounts:
        steps.append(f"These paths must exist on the node: {', '.join(container.mounts)}.")
    if container.host:
        steps.append(f"Your --host {container.host} is left out: the Service is open to the whole cluster.")
    return documents, steps


def _container(result: Result, trial: TrialResult, image: str | None) -> Container:
    config = portable_config(trial.server_config)
    if "uds" in config:
        raise InputError("This deployment listens on a Unix socket (--uds). Export it with --format shell.")
    if result.script_settings:
        raise InputError(
            "A script in --vllm does more than start vLLM, and a container would lack that. Export with "
            "--format shell, or give its variables and flags to `spectune optimize` itself and measure again."
        )
    # Inside a container, a server bound to one of the host's addresses would be out of reach.
    host = None if config.get("host") in ("0.0.0.0", "::") else config.pop("host", None)
    return Container(
        image=image or _release_image(result.machine),
        arguments=[argument for group in command_line(config) for argument in group],
        host=host,
        port=int(config.get("port", 8000)),
        uses_tls="ssl-certfile" in config,
        mounts=dict(_mounts({**trial.server_config, **trial.env})),
    )


def _release_image(machine: Machine) -> str:
    try:
        version = Version(machine.vllm_version)
    except InvalidVersion:
        version = None
    if version is None or version.is_prerelease:
        raise InputError(
            f"The study measured vLLM {machine.vllm_version}, which is not a release and so has no "
            "matching image. Name the image that holds this build with --image."
        )
    return f"{IMAGES[machine.platform]}:v{version.public}"


def _mounts(settings: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    for name, path in named_paths(settings):
        if name.isupper() and _IN_THE_IMAGE.match(path):
            continue
        if name == "PYTORCH_TUNABLEOP_FILENAME":
            # PyTorch puts the GPU's number into the name.
            yield str(PurePosixPath(path).parent), False
        else:
            # A snapshot in the Hub's cache is only links into the folder two levels up.
            folder = re.sub(r"(/models--[^/]+)/snapshots/.*", r"\1", path)
            yield folder, not re.search("dir|cache|home|debug|dump", name, re.IGNORECASE)


def _literal(text: str) -> str:
    """Compose expands $NAME and Kubernetes $(NAME). Both read $$ as one $."""
    return text.replace("$", "$$")


def _required(variable: str) -> str:
    return f"${{{variable}:?this deployment needs it}}"


def _compose_hardware(machine: Machine) -> dict[str, Any]:
    if machine.platform == "cuda":
        gpus = {"driver": "nvidia", "count": machine.gpus_per_server, "capabilities": ["gpu"]}
        return {"deploy": {"resources": {"reservations": {"devices": [gpus]}}}}
    devices = (
        {"devices": ["/dev/kfd", "/dev/dri"], "group_add": ["video"]} if machine.platform == "rocm" else {}
    )
    return {**devices, "cap_add": [CAPABILITIES[machine.platform]], "security_opt": ["seccomp=unconfined"]}


def _kubernetes_name(model: str) -> str:
    words = re.findall("[a-z0-9]+", model.rstrip("/").rpartition("/")[2].lower())
    return "-".join(["vllm", *words])[:63].rstrip("-")


def _pod(
    result: Result, trial: TrialResult, container: Container, name: str, startup_s: int
) -> dict[str, Any]:
    health = {"path": "/health", "port": "api", "scheme": "HTTPS" if container.uses_tls else "HTTP"}

    def probe(failures: int) -> dict[str, Any]:
        timing = {"periodSeconds": PROBE_PERIOD_S, "timeoutSeconds": 5, "failureThreshold": failures}
        return {"httpGet": dict(health), **timing}

    optional_secrets = {"HF_TOKEN": True} | dict.fromkeys(result.secret_variables, False)
    env: list[dict[str, Any]] = [{"name": key, "value": _literal(text)} for key, text in trial.env.items()]
    env += [
        {"name": key, "valueFrom": {"secretKeyRef": {"name": name, "key": key, "optional": optional}}}
        for key, optional in optional_secrets.items()
    ]
    volumes = [{"name": "shm", "emptyDir": {"medium": "Memory"}}, {"name": "hub-cache", "emptyDir": {}}]
    mounts: list[dict[str, Any]] = [
        {"name": "shm", "mountPath": "/dev/shm"},
        {"name": "hub-cache", "mountPath": HUB_CACHE},
    ]
    for index, (path, read_only) in enumerate(container.mounts.items()):
        volumes.append({"name": f"local-{index}", "hostPath": {"path": path}})
        mounts.append({"name": f"local-{index}", "mountPath": path, "readOnly": read_only})
    server = {
        "name": "vllm",
        "image": container.image,
        "command": list(ENTRYPOINT),
        "args": [spelt(argument, _literal, "$({})".format) for argument in container.arguments],
        "env": env,
        "ports": [{"name": "api", "containerPort": container.port}],
        **_kubernetes_hardware(result.machine),
        "volumeMounts": mounts,
        "startupProbe": probe(math.ceil(startup_s / PROBE_PERIOD_S)),
        "readinessProbe": probe(3),
        "livenessProbe": probe(6),
    }
    # Service links would set VLLM_* variables, which vLLM reads as its own.
    return {"enableServiceLinks": False, "containers": [server], "volumes": volumes}


def _kubernetes_hardware(machine: Machine) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if resource := GPU_RESOURCES.get(machine.platform):
        settings["resources"] = {"limits": {resource: machine.gpus_per_server}}
    if capability := CAPABILITIES.get(machine.platform):
        settings["securityContext"] = {
            "capabilities": {"add": [capability]},
            "seccompProfile": {"type": "Unconfined"},
        }
    return settings
