"""`vllm serve` settings in forms that every supported vLLM reads alike."""

import json
from collections.abc import Mapping
from typing import Any

import yaml

#: Switches that are off by default and have no `--no-` form.
PLAIN_SWITCHES = frozenset(
    {
        "aggregate-engine-logging",
        "data-parallel-multi-port-external-lb",
        "disable-log-stats",
        "grpc",
        "headless",
    }
)


def portable_config(server_config: Mapping[str, Any]) -> dict[str, Any]:
    """Rewrite what vLLM's config loader gets wrong.

    It turns null into the text "None" and a mapping in a list into Python's repr, and 0.24 drops `false`.
    """
    config: dict[str, Any] = {}
    for key, value in server_config.items():
        flag, dot, field = key.partition(".")
        name = flag.replace("_", "-") + dot + field
        if dot and not isinstance(value, str):
            # vLLM reads the value of a dotted flag as JSON.
            config[name] = json.dumps(value)
        elif value is False:
            if name not in PLAIN_SWITCHES and not name.startswith("no-"):
                config[f"no-{name}"] = True
        elif isinstance(value, list | tuple):
            if value:
                config[name] = [json.dumps(item) if isinstance(item, dict) else item for item in value]
        elif value is not None:
            config[name] = value
    return config


def command_line(server_config: Mapping[str, Any]) -> list[list[str]]:
    """The same settings as arguments of `vllm serve`: the model, then each flag with its values."""
    config = portable_config(server_config)
    groups = [[str(config.pop("model"))]]
    for name, value in config.items():
        if value is True:
            values = []
        elif isinstance(value, list):
            values = [str(item) for item in value]
        else:
            values = [json.dumps(value) if isinstance(value, dict) else str(value)]
        groups.append([f"--{name}", *values])
    return groups


def render_config(server_config: Mapping[str, Any]) -> str:
    """The file for `vllm serve --config`."""
    return yaml.safe_dump(portable_config(server_config), sort_keys=False)
