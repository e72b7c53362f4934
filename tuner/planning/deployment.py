"""The user's deployment: the settings and environment that every launch gets and every export keeps."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from spectune.core.candidate import Candidate
from spectune.engine.secret_references import Withholder, references_in, revealed
from spectune.engine.server_args import parse_server_args
from spectune.engine.vllm_command import read_command, unset_by
from spectune.errors import InputError
from spectune.planning.local_files import anchored
from spectune.planning.options import Options
from spectune.planning.variables import chosen_variables, has_effect, is_tuning, with_default_logging
from spectune.planning.wrapper import shell_code
from spectune.search_spaces.checkpoint import local_folder, open_checkpoint
from spectune.search_spaces.configs import at
from spectune.search_spaces.runtime import Runtime, since
from spectune.search_spaces.secrets import (
    MASK,
    is_secret,
    masked,
    printed_forms,
    secrets_in,
    secrets_in_environment,
)

_SECRET_FLAGS = {"api-key": "VLLM_API_KEY", "hf-token": "HF_TOKEN"}
#: Exports keep these. A trial is plain HTTP on loopback, needs its metrics, its log and 20
#: log-probabilities, and must not log prompts.
_NOT_FOR_TRIALS = re.compile(
    r"(no-)?(host|port|uds|api-key|root-path|served-model-name|ssl-.*|enable-ssl-refresh|max-logprobs|logprobs-mode"
    r"|disable-log-stats|enable-log-(requests|outputs|deltas)|max-log-len"
    r"|(uvicorn-)?log-level|log-config-file|logging-config(\..*)?)"
)
#: A shorter secret of the environment may stand in a setting by chance.
_SHORTEST_RECOGNISED = 12
#: Has each reply say how many of its drafts were accepted. vLLM refuses it without speculation.
REPLY_METRICS, REPLY_METRICS_RELEASES = "per-request-spec-decode-metrics", since(29)
_KINDS: Mapping[str, tuple[type, str]] = {
    "download-dir": (str, "one path"),
    "host": (str, "one name or address"),
    "override-generation-config": (dict, "a JSON object"),
    "port": (int, "a whole number"),
}
_SAMPLING_KEYS = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


@dataclass(frozen=True)
class Deployment:
    #: Keyed as in a `--config` file, with no model or speculative config, and a reference for each secret.
    settings: Mapping[str, Any]
    env: Mapping[str, str]
    speculative_config: Mapping[str, Any] | None = None
    #: The words of `--vllm`, less its variables, with a reference for each secret.
    command: tuple[str, ...] = ("vllm",)
    #: Variables that an export needs to be given, because they hold secrets.
    secret_variables: tuple[str, ...] = ()
    #: Flags that the settings do not hold whole.
    withheld_flags: tuple[str, ...] = ()
    #: What the references stand for.
    withheld: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: The variables with a secret inside, as they may be written down, and as trials get them.
    masked_env: Mapping[str, str] = field(default_factory=dict)
    private_env: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: What to hide in a server's log.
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
        config = {"model": model, **self.settings, **anchored(candidate.server_args)}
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
        config = {name: value for name, value in exported if is_for_trials(name)}
        # A build that states no release may be too old for the flag, and then no drafter would start.
        if candidate.drafter and runtime.stated_release and runtime.has(REPLY_METRICS_RELEASES):
            config[REPLY_METRICS] = "summary"
        return dict(revealed(config, self.withheld))

    def server_env(self, candidate: Candidate) -> dict[str, str]:
        return {**self.env, **anchored(candidate.env)}

    def trial_env(self, candidate: Candidate) -> dict[str, str]:
        return with_default_logging({**self.private_env, **self.server_env(candidate)})


def is_for_trials(flag: str) -> bool:
    return not _NOT_FOR_TRIALS.fullmatch(flag)


def counted_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Less what trials replace or ignore."""
    return {
        name: value
        for name, value in settings.items()
        if is_for_trials(name) and name not in (REPLY_METRICS, "hf-token")
    }


def counted_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Less secrets, and what has no effect on a trial."""
    return {name: value for name, value in masked("", env).items() if has_effect(name) and value != MASK}


def read_deployment(
    model: str, arguments: Sequence[str], vllm: str = "vllm", variable_names: Sequence[str] = ()
) -> Deployment:
    settings = parse_server_args(arguments)
    named = str(settings.pop("model", model))
    if (local_folder(named) or named) != (local_folder(model) or model):
        raise InputError(
            f"The vLLM arguments name the model {masked('', named)}, but --model is {model}. Keep one."
        )
    _check(settings)
    speculative_config = settings.pop("speculative-config", None)

    words, in_command = read_command(vllm)
    inherited = {name: value for name, value in os.environ.items() if name not in unset_by(words)}
    chosen = chosen_variables(inherited, variable_names, in_command)
    keys = {flag: settings.pop(flag) for flag in _SECRET_FLAGS if is_secret(flag, settings.get(flag))}
    chosen |= {_SECRET_FLAGS[flag]: secrets_in(flag, value)[0] for flag, value in keys.items()}
    env = {name: value for name, value in sorted(inherited.items()) if is_tuning(name, value)} | chosen

    known = [s for s in secrets_in_environment(inherited | chosen) if len(s) >= _SHORTEST_RECOGNISED]
    masked_env = {name: shown for name, shown in masked("", env, known).items() if shown != env[name]}
    secret_env = {name: env[name] for name in masked_env}
    withholder = Withholder(known)
    # In the order of their names, so that the order of the flags does not change a reference.
    public = {name: withholder.setting(name, settings[name]) for name in sorted(settings)}
    command = withholder.command(words)
    secrets = secrets_in("", [secret_env, {"HF_TOKEN": inherited.get("HF_TOKEN")}, *shell_code(words)])
    return Deployment(
        settings=anchored({name: public[name] for name in settings}),
        env=anchored({name: value for name, value in env.items() if name not in secret_env}),
        speculative_config=speculative_config,
        command=command,
        secret_variables=(*secret_env, *withholder.secrets),
        withheld_flags=tuple(name for name in public if references_in(public[name])),
        withheld=withholder.secrets,
        masked_env=masked_env,
        # On Ray a node has its own of the other secrets. Trials make up an API key.
        private_env={
            name: value
            for name, value in secret_env.items()
            if name != "VLLM_API_KEY" and (name in chosen or masked_env[name] != MASK)
        },
        secret_values=(*secrets_in("", keys), *printed_forms([*secrets, *withholder.secrets.values()])),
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
