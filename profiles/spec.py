"""Profile YAML, and the built-in profiles that are written in it."""

import difflib
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from spectune.profiles.fields import encode
from spectune.profiles.params import Params, Whole, reason
from spectune.profiles.profile import LatencyLimit, Load, ProfileError
from spectune.profiles.units import check_loads, parse_limit

BUILTIN_FOLDER = Path(__file__).parent / "builtin"
MAX_YAML_BYTES = 200_000
_MAX_YAML_VALUES = 100_000
_EXAMPLES = {
    "loads": ", as in `loads: [{concurrency: 1}, {concurrency: 8}]`",
    "slo": ", as in `slo: [ttft_p95<500ms]`",
}

Weight = Annotated[float, Field(ge=1e-6, le=1e12)]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None or key not in cls.model_fields}


class _Defaults(_Section):
    sampling: Params = Params.model_validate({})
    max_tokens: Whole | None = Field(None, ge=1, le=10_000_000)

    def defaults(self) -> dict[str, Any]:
        return self.sampling.stated() | ({"max_tokens": self.max_tokens} if self.max_tokens else {})


class Source(_Defaults):
    #: A prompt file, a built-in name, or a file in `dataset`.
    path: str = Field(min_length=1)
    #: A data set repository on the Hugging Face Hub.
    dataset: str | None = None
    weight: Weight = 1.0

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class _Load(_Section):
    concurrency: Whole | None = None
    request_rate: float | None = None
    weight: Weight = 1.0


class Spec(_Defaults):
    name: str | None = None
    description: str = ""
    sources: Annotated[list[Source], OneOrMore] = Field(min_length=1, max_length=100)
    loads: Annotated[list[_Load], OneOrMore] = []
    slo: Annotated[list[str], OneOrMore] = []

    def load_levels(self) -> tuple[Load, ...]:
        return check_loads([Load(load.concurrency, load.request_rate, load.weight) for load in self.loads])

    def limits(self) -> tuple[LatencyLimit, ...]:
        return tuple(map(parse_limit, self.slo))


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """PyYAML would keep the last of two equal keys, and find an empty key in `{a:1}` or `{a: 1,5}`."""
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem="this key is given twice", problem_mark=key.start_mark)
            if (":" in key.value or key.value.isdigit()) and value.value == "" and not value.style:
                problem = "a colon needs a space after it, and a number takes no comma"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def builtin_paths() -> dict[str, Path]:
    """By name, with the default profile first."""
    paths = sorted(BUILTIN_FOLDER.glob("*.yaml"), key=lambda path: (path.stem != "starter", path.stem))
    return {path.stem: path for path in paths}


def read_spec(path: Path) -> Spec:
    try:
        spec = Spec.model_validate(_read_yaml(path))
        # Checked now, so that the message names the file and comes before any long read.
        spec.load_levels()
        spec.limits()
        encode([section.defaults() for section in (spec, *spec.sources)])
    except ValidationError as error:
        raise ProfileError(f"{path}: {' '.join(map(_explain, error.errors()[:3]))}") from None
    except ProfileError as error:
        raise ProfileError(f"{path}: {error}") from None
    return spec


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean `{close[0]}`?" if close else ""


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise ProfileError(
                f"a profile may be at most {MAX_YAML_BYTES // 1000} kB. Keep prompts in files of their own."
            )
        text = path.read_bytes()
    except OSError as error:
        raise ProfileError(f"cannot be read ({error.strerror}). Check the file.") from None
    try:
        document = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ProfileError(f"line {line}: not valid YAML ({error.problem}). Fix that line.") from None
    except yaml.YAMLError:
        raise ProfileError("not UTF-8 text. Save the file as UTF-8.") from None
    except (RecursionError, ValueError):
        raise ProfileError("a value is nested too deeply, or is not a real date or number. Fix it.") from None
    if not isinstance(document, dict):
        raise ProfileError("a profile is a mapping with `sources`, as in `sources: [prompts.jsonl]`.")
    _check_expanded_size(document)
    return document


def _check_expanded_size(document: dict[str, Any]) -> None:
    """Aliases let a short file stand for an endless value."""
    values: list[Any] = [document]
    for value in values:
        if isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)
        if len(values) > _MAX_YAML_VALUES:
            raise ProfileError(f"its aliases expand to over {_MAX_YAML_VALUES:,} values. Use fewer.")


def _explain(problem: Any) -> str:
    where = ".".join(str(part + 1) if isinstance(part, int) else part for part in problem["loc"])
    example = _EXAMPLES.get(problem["loc"][0], "")
    if problem["type"] == "missing":
        return f"`{where}` is missing. Add it."
    if problem["type"] == "model_type":
        return f"`{where}` should be a mapping of keys to values{example}."
    if problem["type"] != "extra_forbidden":
        return f"`{where}`: {reason(problem['msg'])}{example}."
    *parents, key = (part for part in problem["loc"] if isinstance(part, str))
    sections: dict[str, type[BaseModel]] = {"sampling": Params, "sources": Source, "loads": _Load}
    known = (sections[parents[-1]] if parents else Spec).model_fields
    for name, section in sections.items():
        if name in known and key in section.model_fields:
            return f"`{where}` belongs under `{name}`."
    hint = suggestion(key, known) or f" Use one of: {', '.join(known)}."
    return f"`{where}` is not a known key.{hint}"
