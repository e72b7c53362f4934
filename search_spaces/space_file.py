"""The `--space` file: drafters that the user lists in YAML. See docs/search-spaces.md."""

import os
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import (
    BaseModel,
    Field,
    JsonValue,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from spectune.search_spaces.checkpoint import local_folder
from spectune.search_spaces.entry import Entry
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.methods import METHODS, known_method, refuse_lossy
from spectune.search_spaces.options import OPTIONS
from spectune.search_spaces.secrets import is_secret, secrets_in
from spectune.search_spaces.values import leaves, parse_ranges

MAX_BYTES = 2**18

_RESERVED_ARGS = {
    "spectune sets it for each launch": (
        *("host", "port", "uds", "served-model-name", "config", "disable-log-stats"),
        *("speculative-config", "spec-method", "spec-model", "spec-tokens", "sc"),
    ),
    "it is a secret, and server_args are exported": ("api-key", "hf-token"),
    "it must be the same for every launch; give it on the command line": (
        *("model", "revision", "trust-remote-code", "tp", "pp", "dp"),
        *("tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size"),
        *("pcp", "prefill-context-parallel-size", "nnodes"),
    ),
}
_CHOICES = {
    "draft_sample_method": ("greedy", "probabilistic"),
    "rejection_sample_method": ("standard", "block"),
}
_OWN_KEYS = {
    "method": "method",
    "model": "draft",
    "revision": "revision",
    "num_speculative_tokens": "lengths",
}
_WINDOW = ("prompt_lookup_min", "prompt_lookup_max")
_EXAMPLES = {"server_args": "max-num-seqs: 64", "env": "VLLM_ROCM_USE_AITER: 1"}
_YAML_TAG = "tag:yaml.org,2002:"

Options = dict[str, JsonValue]


def read_space_file(path: Path) -> list[Entry]:
    path = Path(os.path.expanduser(path))  # noqa: PTH111
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise SpaceError(f"it is larger than {MAX_BYTES // 1024} KiB; is it the right file?")
        document = yaml.load(content, _Loader)
        if any(islice(leaves("", document), MAX_BYTES, None)):
            raise SpaceError("its aliases expand to too many values")
        listed = _SpaceFile.model_validate(document).drafters
    except OSError as error:
        problem = f"{error.strerror}; check the path"
    except yaml.MarkedYAMLError as error:
        # Not str(error), which quotes the line, secrets and all.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"line {line}: {', '.join(filter(None, [error.context, error.problem]))}"
    except yaml.YAMLError:
        problem = "it is not UTF-8 text; save it as UTF-8"
    except ValidationError as error:
        problem = "; ".join(_describe(detail["loc"], detail["msg"]) for detail in error.errors()[:3])
    except RecursionError:
        problem = "its values are nested too deeply"
    except ValueError as error:
        problem = str(error)
    else:
        return [drafter.entry(path) for drafter in listed]
    raise SpaceError(f"Cannot use the space file {path}: {problem.rstrip('.')}.")


def _describe(location: tuple[int | str, ...], message: str) -> str:
    steps = [f"entry {step + 1}" if isinstance(step, int) else step for step in location[:3]]
    return ": ".join(filter(None, [", ".join(steps), message.removeprefix("Value error, ")]))


def _refuse_unknown(keys: Collection[Any], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            close = get_close_matches(_OWN_KEYS.get(key, str(key)), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
            raise SpaceError(f"unknown key {key!r} ({hint})")


def _checked_options(options: Options) -> Options:
    refuse_lossy(options)
    if misplaced := next((key for key in options if key in _OWN_KEYS), None):
        raise SpaceError(f"{misplaced!r} is not an option; use the drafter's {_OWN_KEYS[misplaced]!r} key")
    _refuse_unknown(options, OPTIONS)
    for key, choices in _CHOICES.items():
        if options.get(key, choices[0]) not in choices:
            raise SpaceError(f"{key} must be {' or '.join(choices)}")
    _refuse_secrets(options)
    window = [options[key] for key in _WINDOW if key in options]
    sizes = [size for size in window if type(size) is int and size >= 1]
    if sorted(sizes) != window:
        raise SpaceError(
            "the lookup window needs whole numbers with 1 <= prompt_lookup_min <= prompt_lookup_max"
        )
    return options


def _with_window(options: Mapping[str, Any], base: Mapping[str, Any]) -> Mapping[str, Any]:
    """As in vLLM, one bound alone sets both, unless `base` has another that fits it."""
    given = [options[key] for key in _WINDOW if key in options]
    window = [options.get(key, base.get(key)) for key in _WINDOW]
    if len(given) != 1 or (None not in window and window == sorted(window)):
        return options
    return {**options, **dict.fromkeys(_WINDOW, given[0])}


def _refuse_secrets(settings: Options) -> None:
    for name, value in settings.items():
        if secrets_in(name, value):
            raise SpaceError(
                f"{name} holds what looks like a secret, and would be exported; set it in your shell"
            )


def _not_a_name_and_value(section: str) -> SpaceError:
    return SpaceError(f"write each one as a name and a value, such as {_EXAMPLES[section]}")


def _keep_as_text(node: yaml.Node, *kinds: str) -> None:
    if node.tag.removeprefix(_YAML_TAG) in kinds:
        node.tag = f"{_YAML_TAG}str"


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML would keep the last of two equal keys and say nothing.
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise SpaceError(f"line {key.start_mark.line + 1}: the key {key.value!r} is given twice")
            seen.add(str(key.value))
            # YAML would read the commit 0123456 as octal, and the mask 0xff as 255.
            if key.value in ("draft", "revision", "subfolder"):
                _keep_as_text(value, "int", "float", "timestamp")
            elif key.value == "env" and isinstance(value, yaml.MappingNode):
                for _, setting in value.value:
                    _keep_as_text(setting, "int", "timestamp")
        return super().construct_mapping(node, deep)


class _Section(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise SpaceError(f"expected a mapping with the keys {', '.join(cls.model_fields)}")
        _refuse_unknown(data, cls.model_fields)
        return {key: value for key, value in data.items() if value is not None}


class _Drafter(_Section):
    method: str | None = None
    draft: str | None = None
    revision: str | None = None
    lengths: list[int] | None = None
    options: Options = {}
    variants: list[Options] | None = None
    server_args: Options = {}
    env: dict[str, JsonValue] = {}
    any_target: bool = False

    @field_validator("method")
    @classmethod
    def _method(cls, method: str) -> str:
        return known_method(method)

    @field_validator("lengths", mode="before")
    @classmethod
    def _lengths(cls, lengths: Any) -> list[int]:
        parsed = parse_ranges(",".join(map(str, lengths)) if isinstance(lengths, list) else str(lengths))
        if not parsed or 0 in parsed:
            raise SpaceError("give whole numbers from 1, such as [3, 5, 7] or 1-7")
        return parsed

    @field_validator(*_EXAMPLES, mode="before")
    @classmethod
    def _named_values(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, dict):
            raise _not_a_name_and_value(str(info.field_name))
        return values

    @field_validator("draft")
    @classmethod
    def _draft(cls, draft: str) -> str:
        _refuse_secrets({"draft": draft})
        return draft

    @field_validator("options")
    @classmethod
    def _options(cls, options: Options) -> Options:
        return _checked_options(options)

    @field_validator("variants")
    @classmethod
    def _variants(cls, variants: list[Options]) -> list[Options]:
        return [_checked_options(variant) for variant in variants]

    @field_validator("server_args")
    @classmethod
    def _server_args(cls, arguments: Options) -> Options:
        checked: Options = {}
        for key, value in arguments.items():
            flag, dot, nested = key.lstrip("-").partition(".")
            flag = flag.replace("_", "-")
            if not re.fullmatch(r"[a-z][a-z0-9-]*", flag) or value is None:
                raise _not_a_name_and_value("server_args")
            for reason, reserved in _RESERVED_ARGS.items():
                # vLLM takes the start of a flag for the whole.
                if any(name.startswith(flag) for name in reserved):
                    raise SpaceError(f"{flag!r} is not allowed here: {reason}")
            checked[flag + dot + nested] = value
        _refuse_secrets(checked)
        return checked

    @field_validator("env")
    @classmethod
    def _env(cls, env: Options) -> Options:
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or not isinstance(value, str | int | float):
                raise _not_a_name_and_value("env")
            if is_secret(name, value):
                raise SpaceError(f"{name} looks like a secret, and env is exported; set it in your shell")
            if name.endswith("_VISIBLE_DEVICES"):
                raise SpaceError(f"{name} is not allowed here: choose GPUs with --gpus")
        return env

    @model_validator(mode="after")
    def _draft_suits_method(self) -> Self:
        if self.method is None and not self.draft:
            raise SpaceError("give a method, a draft or both")
        takes = METHODS[self.method].draft if self.method else "required"
        if takes == "none" and self.draft:
            raise SpaceError(f"{self.method} takes no draft; remove one of the two")
        if takes == "required" and bool(self.draft) == ("subfolder" in self.options):
            raise SpaceError(f"{self.method or 'it'} needs one draft: a repository or a folder")
        if self.revision and not self.draft:
            raise SpaceError("revision is that of a draft; name the draft, or remove it")
        return self

    def entry(self, path: Path) -> Entry:
        beside_file = self.draft and local_folder(str(path.parent / self.draft))
        options = _with_window(self.options, {})
        launched = {**(METHODS[self.method].options if self.method else {}), **options}
        variants = tuple(_with_window(variant, launched) for variant in self.variants or ())
        return Entry(
            self.method,
            str(beside_file) if beside_file else self.draft,
            source=path.name,
            named=True,
            revision=self.revision,
            lengths=tuple(self.lengths) if self.lengths else None,
            options=options,
            variants=None if self.variants is None else variants,
            server_args=self.server_args,
            env={
                name: str(int(value) if isinstance(value, bool) else value)
                for name, value in self.env.items()
            },
            any_target=self.any_target,
        )


class _SpaceFile(_Section):
    drafters: list[_Drafter] = Field(min_length=1)
