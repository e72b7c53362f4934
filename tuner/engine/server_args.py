"""Reading `vllm serve` arguments into the mapping of a `--config` file, as vLLM's own parser would."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from spectune.errors import InputError
from spectune.search_spaces.secrets import masked
from spectune.search_spaces.values import parse_number

_SHORT_FLAGS = {
    "O": "optimization-level",
    "ac": "attention-config",
    "asc": "api-server-count",
    "cc": "compilation-config",
    "dc": "diffusion-config",
    "dcp": "decode-context-parallel-size",
    "dp": "data-parallel-size",
    "dpb": "data-parallel-backend",
    "dpl": "data-parallel-size-local",
    "ep": "enable-expert-parallel",
    "n": "nnodes",
    "pcp": "prefill-context-parallel-size",
    "pp": "pipeline-parallel-size",
    "q": "quantization",
    "sc": "speculative-config",
    "tp": "tensor-parallel-size",
}
# vLLM takes any unambiguous start of a flag. These are the ones whose meaning spectune must not miss.
_ABBREVIATIONS = {
    "api-k": "api-key",
    "hf-t": "hf-token",
    "log-l": "log-level",
    "logging": "logging-config",
    "max-logp": "max-logprobs",
    "max-model": "max-model-len",
    "pipeline": "pipeline-parallel-size",
    "served": "served-model-name",
    "specu": "speculative-config",
    "tensor": "tensor-parallel-size",
    "uvicorn": "uvicorn-log-level",
}
_SPECULATIVE_FLAGS = {"spec-method": "method", "spec-model": "model", "spec-tokens": "num_speculative_tokens"}
_FLAG = re.compile(r"--?[A-Za-z]")
#: What a word processor or a web page makes of two hyphens.
_TYPESET_FLAG = re.compile("[\N{EN DASH}\N{EM DASH}][a-z]")


def parse_server_args(arguments: Sequence[str]) -> dict[str, Any]:
    """Flags beat a `--config` file among them. Any speculative config ends up under `speculative-config`."""
    flags = _to_mapping(_split_flags(arguments))
    settings = _read_config(flags.pop("config")) if "config" in flags else {}
    for name, value in flags.items():
        _set(settings, name, value)

    speculative = settings.pop("speculative-config", {})
    if not isinstance(speculative, dict):
        raise InputError('--speculative-config must be a JSON object, such as \'{"method": "ngram", ...}\'.')
    speculative = {name.replace("-", "_"): value for name, value in speculative.items()}
    speculative |= {key: settings.pop(flag) for flag, key in _SPECULATIVE_FLAGS.items() if flag in settings}
    return {**settings, "speculative-config": speculative} if speculative else settings


def _split_flags(arguments: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    if arguments and not _FLAG.match(arguments[0]):
        raise InputError(
            f"Unexpected argument {masked('', _first_word(arguments[0]))!r}. "
            "Repeat an option for each of its values, "
            "as in --method ngram --method eagle3. What follows `--` must start with a flag of `vllm serve`: "
            "leave out `vllm serve` itself, and name the model with --model."
        )
    if typeset := next(filter(_TYPESET_FLAG.match, arguments), None):
        raise InputError(f"{_first_word(typeset)} starts with a dash. Type it again with two hyphens.")
    starts = [position for position, argument in enumerate(arguments) if _FLAG.match(argument)]
    for start, end in zip(starts, [*starts[1:], len(arguments)], strict=False):
        flag, equals, value = re.sub(r"^-O(?=\d)", "-O=", arguments[start]).partition("=")
        if flag != _first_word(flag):
            raise InputError(
                f"{_first_word(flag)} is quoted together with what follows it. "
                "Give each flag and each value as an argument of its own."
            )
        head, dot, path = flag.partition(".")
        if not head.startswith("--") and head[1:] not in _SHORT_FLAGS:
            raise InputError(f"spectune does not know the short flag {head}. Use its long form.")
        name = head[2:] if head.startswith("--") else _SHORT_FLAGS[head[1:]]
        yield name + dot + path, [*([value] if equals else []), *arguments[start + 1 : end]]


def _first_word(argument: str) -> str:
    """What an error may repeat of an argument, whose rest may be a secret."""
    return re.split(r"[\s=]|://", argument)[0]


def _to_mapping(flags: Iterator[tuple[str, list[str]]]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for flag, texts in flags:
        name, *path = flag.split(".")
        name = _full_name(name)
        if name == "config" and (name in settings or len(texts) != 1):
            raise InputError("--config takes one file, and can be given only once.")
        if not path:
            values = [_value(name, text) for text in texts]
            _set(settings, name, values if len(values) > 1 else next(iter(values), True))
        elif len(texts) == 1:
            _set_nested(settings, [name, *path], texts[0])
        else:
            raise InputError(f"--{flag} takes one value.")
    return settings


def _set(settings: dict[str, Any], name: str, value: Any) -> None:
    settings.pop(name.removeprefix("no-") if name.startswith("no-") else f"no-{name}", None)
    settings[name] = value


def _full_name(name: str) -> str:
    name = name.replace("_", "-")
    for shortest, full in _ABBREVIATIONS.items():
        if name.startswith(shortest) and full.startswith(name):
            return full
    return name


def _value(name: str, text: str) -> Any:
    if text.lstrip().startswith("{") and name != "chat-template":
        try:
            return json.loads(text)
        except ValueError as error:
            raise InputError(f"--{name} is not valid JSON ({error}). Put it in single quotes.") from None
    # A number only where nothing is lost: a revision such as 0123456 or 12e4567 stays text.
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?", text) and str(json.loads(text)) == text:
        return json.loads(text)
    return text


def _set_nested(settings: dict[str, Any], path: list[str], text: str) -> None:
    for key in path[:-1]:
        if not isinstance(settings.get(key), dict):
            settings[key] = {}
        settings = settings[key]
    if path[-1].endswith("+"):
        items = settings.setdefault(path[-1][:-1], [])
        if not isinstance(items, list):
            raise InputError(f"--{'.'.join(path)} adds to a value that is not a list.")
        items.extend(text.split(","))
        return
    try:
        settings[path[-1]] = json.loads(text)
    except ValueError:
        size = parse_number(text) if text[-1:].isalpha() else None  # Such as 8k.
        settings[path[-1]] = text if size is None else int(size)


def _read_config(path: object) -> dict[str, Any]:
    try:
        content = yaml.safe_load(Path(str(path)).expanduser().read_bytes())
        # Through JSON, as vLLM passes it on: a date, for one, becomes text.
        content = json.loads(json.dumps(content, default=str))
    except OSError as error:
        raise InputError(f"Cannot read the --config file {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        # PyYAML's own message quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        where = f", at line {mark.line + 1}" if mark else ""
        raise InputError(
            f"The --config file {path} is not valid YAML{where}. Look for a tab, a no-break space, "
            "a missing colon or an open quote."
        ) from None
    except (RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"The --config file {path} has a key or value that vLLM cannot take: {error}."
        ) from None
    if not isinstance(content, dict):
        raise InputError(
            f"The --config file {path} must be a mapping, with lines such as `max-num-seqs: 64`."
        )
    settings: dict[str, Any] = {}
    for key, value in content.items():
        if key != _first_word(key):
            raise InputError(f"The --config file {path} needs a colon and a space after {_first_word(key)}.")
        name, *nested = key.lstrip("-").split(".")
        name = _full_name(_SHORT_FLAGS.get(name, name))
        if nested:
            _set_nested(settings, [name, *nested], json.dumps(value))
        elif value is not None:
            settings[name] = _value(name, value) if isinstance(value, str) else value
    return settings
