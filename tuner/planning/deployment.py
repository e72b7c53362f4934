"""The user's deployment: the settings and environment that every launch gets and every export keeps."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spectune.core.candidate import Candidate
from spectune.engine.server_args import parse_server_args
from spectune.errors import InputError
from spectune.planning.options import Options
from spectune.search_spaces.checkpoint import local_folder, open_checkpoint
from spectune.search_spaces.configs import at
from spectune.search_spaces.runtime import Runtime, since
from spectune.search_spaces.secrets import is_secret, secrets_in

_ENV_PREFIXES = ("VLLM_", "AITER_", "HSA_", "NCCL_")
_SECRET_FLAGS = {"api-key": "VLLM_API_KEY", "hf-token": "HF_TOKEN"}
#: Exports keep these, but a trial is plain HTTP on loopback, needs its metrics, and must not log prompts.
_NOT_FOR_TRIALS = (
    "host",
    "port",
    "uds",
    "root-path",
    "served-model-name",
    "ssl-",
    "enable-ssl-refresh",
    "disable-log-stats",
    "enable-log-requests",
    "enable-log-outputs",
)
#: Has each reply say how many of its drafts were accepted. vLLM refuses it without speculation.
REPLY_METRICS, REPLY_METRICS_RELEASES = "per-request-spec-decode-metrics", since(29)
_PATH_FLAGS = ("template", "tokenizer", "-dir", "-path", "-plugin", "file", "-certs", "generation-config")
_KINDS: Mapping[str, tuple[type, str]] = {
    "download-dir": (str, "one path"),
    "host": (str, "one name or address"),
    "override-generation-config": (dict, "a JSON object"),
    "port": (int, "a whole number"),
}
_SAMPLING_KEYS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


@dataclass(frozen=True)
class Deployment:
    #: Keyed as in a `--config` file, with no model, speculative config or secret.
    settings: Mapping[str, Any]
    env: Mapping[str, str]
    speculative_config: Mapping[str, Any] | None = None
    #: Variables that an export needs to be given, because they hold secrets.
    secret_variables: tuple[str, ...] = ()
    #: Settings with a secret inside. Trials get them; nothing that is written down does.
    private_settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    secret_values: tuple[str, ...] = field(default=(), repr=False)

    @property
    def gpus_per_server(self) -> int:
        kinds = ("tensor", "pipeline", "data", "prefill-context")
        return math.prod(self.whole_number(f"{kind}-parallel-size") or 1 for kind in kinds)

    @property
    def flat_settings(self) -> dict[str, Any]:
        """The settings, with the attention backend under its own flag wherever it was given."""
        backend = at(self.settings, "attention-config", "backend")
        return {**({"attention-backend": backend} if backend else {}), **self.settings}

    def whole_number(self, name: str) -> int | None:
        value = self.settings.get(name)
        if value is not None and (type(value) is not int or value < 1):
            raise InputError(f"--{name} must be a whole number from 1, not {value!r}.")
        return value

    def default_sampling(self, generation_config: Mapping[str, Any]) -> dict[str, Any]:
        """What the server applies to a request that states no sampling."""
        source = str(self.settings.get("generation-config", "auto"))
        if source == "vllm":
            generation_config = {}
        elif source != "auto":
            generation_config = open_checkpoint(source, None).read_json("generation_config.json")
        merged = {**generation_config, **self.settings.get("override-generation-config", {})}
        sampling = {key: merged[key] for key in _SAMPLING_KEYS if merged.get(key) is not None}
        for key, value in sampling.items():
            if not isinstance(value, int | float):
                raise InputError(
                    f"The server's default {key} is {value!r}, which is not a number. "
                    "Correct it in --override-generation-config or in generation_config.json."
                )
        return {"temperature": 1.0} | sampling

    def server_config(self, model: str, candidate: Candidate, *, greedy_only: bool = False) -> dict[str, Any]:
        config = {"model": model, **self.settings, **candidate.server_args}
        if "attention-backend" in candidate.server_args and at(config, "attention-config", "backend"):
            # vLLM refuses a backend that is given in both ways.
            config["attention-config"] = {
                key: value for key, value in config["attention-config"].items() if key != "backend"
            }
        if candidate.drafter:
            config["speculative-config"] = candidate.speculative_config
        else:
            config.pop(REPLY_METRICS, None)
        if greedy_only:
            config["override-generation-config"] = {
                **config.get("override-generation-config", {}),
                "temperature": 0,
            }
        return config

    def trial_config(self, model: str, candidate: Candidate, runtime: Runtime) -> dict[str, Any]:
        exported = self.server_config(model, candidate).items()
        config = {name: value for name, value in exported if not name.startswith(_NOT_FOR_TRIALS)}
        # A build that states no release may be too old for the flag, and then no drafter would start.
        if candidate.drafter and runtime.stated_release and runtime.has(REPLY_METRICS_RELEASES):
            config[REPLY_METRICS] = "summary"
        return config | {**self.private_settings}

    def server_env(self, candidate: Candidate) -> dict[str, str]:
        return {**self.env, **candidate.env}


def read_deployment(model: str, arguments: Sequence[str]) -> Deployment:
    settings = parse_server_args(arguments)
    named = str(settings.pop("model", model))
    if (local_folder(named) or named) != (local_folder(model) or model):
        raise InputError(f"The vLLM arguments name the model {named}, but --model is {model}. Keep one.")
    _check(settings)
    speculative_config = settings.pop("speculative-config", None)

    env = {name: value for name, value in sorted(os.environ.items()) if name.startswith(_ENV_PREFIXES)}
    secrets: dict[str, Any] = {name: env.pop(name) for name in list(env) if is_secret(name, env[name])}
    private = {name: value for name, value in settings.items() if secrets_in(name, value)}
    settings = {name: _anchored(name, value) for name, value in settings.items() if name not in private}
    values = [*secrets.values(), os.environ.get("HF_TOKEN"), *secrets_in("", private)]
    variables = [name for name, value in secrets.items() if value]
    variables += [variable for flag, variable in _SECRET_FLAGS.items() if flag in private]
    # Trials make up a key of their own.
    private.pop("api-key", None)
    return Deployment(
        settings,
        env,
        speculative_config,
        tuple(dict.fromkeys(variables)),
        private,
        tuple(filter(None, values)),
    )


def _check(settings: Mapping[str, Any]) -> None:
    """Refuses what spectune itself cannot use. vLLM judges the rest when the baseline starts."""
    if own := next((name for name in settings if name.replace("-", "_") in Options.model_fields), None):
        raise InputError(f"--{own} is an option of spectune, not of vLLM. Put it before the `--`.")
    for name, (kind, what) in _KINDS.items():
        if name in settings and type(settings[name]) is not kind:
            raise InputError(f"--{name} must be {what}.")
    if settings.get("nnodes", 1) != 1 or settings.get("headless"):
        raise InputError(
            "A server that spans machines cannot be tuned: each trial runs on one. Drop --nnodes."
        )


def _anchored(name: str, value: Any) -> Any:
    """A relative path made absolute, so that an export works from any directory."""
    if not isinstance(value, str) or not name.endswith(_PATH_FLAGS) or value in ("auto", "vllm"):
        return value
    # Unlike Path.exists, this takes a whole inline template without raising.
    return str(Path(value).absolute()) if os.access(value, os.F_OK) else value


def withheld_flags(deployment: Deployment) -> list[str]:
    """Flags that exports leave out and no variable replaces."""
    return [f"--{name}" for name in deployment.private_settings if name not in _SECRET_FLAGS]
