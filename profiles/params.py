"""The request fields that change what a model generates."""

import pickle
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from spectune.profiles.fields import MISSING, TOO_DEEP, encode, unpack
from spectune.profiles.profile import ProfileError

DEFAULT_MAX_TOKENS = 1024

#: The fields that make two requests with the same messages different work.
_PROMPT_PARAMS = (
    "tools",
    "tool_choice",
    "documents",
    "response_format",
    "structured_outputs",
    "chat_template_kwargs",
    "reasoning_effort",
)


def _whole_number(value: Any) -> Any:
    # Left to pydantic, `true` and the European "1.000" would both be 1.
    is_unclear = isinstance(value, str) and not re.fullmatch(r"\s*[+-]?[0-9]+(\.00?)?\s*", value)
    if is_unclear or isinstance(value, bool):
        raise ValueError("should be a whole number, in digits only")
    return value


def _decimal(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    # No sampling value reaches a thousand, so a comma can only be the decimal mark.
    return value.replace(",", ".") if isinstance(value, str) else value


def _function_tool(bare: dict[str, Any]) -> dict[str, Any]:
    """ShareGPT, Anthropic and the older `functions` field list bare functions."""
    function = {"parameters" if key == "input_schema" else key: bare[key] for key in bare if key != "type"}
    return {"type": "function", "function": function}


Whole = Annotated[int, BeforeValidator(_whole_number)]
Decimal = Annotated[float, BeforeValidator(_decimal)]


class Params(BaseModel):
    """Names and ranges are those of vLLM's `ChatCompletionRequest` and `SamplingParams`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    max_tokens: Whole | None = Field(None, ge=1, le=10_000_000)
    temperature: Decimal | None = Field(None, ge=0, le=2)
    top_p: Decimal | None = Field(None, gt=0, le=1)
    top_k: Whole | None = Field(None, ge=-1)
    min_p: Decimal | None = Field(None, ge=0, le=1)
    presence_penalty: Decimal | None = Field(None, ge=-2, le=2)
    frequency_penalty: Decimal | None = Field(None, ge=-2, le=2)
    repetition_penalty: Decimal | None = Field(None, gt=0)
    seed: Whole | None = Field(None, ge=-(2**63), lt=2**63)
    stop: list[str] | None = None
    stop_token_ids: list[int] | None = None
    bad_words: list[str] | None = None
    logit_bias: dict[str, float] | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    documents: list[dict[str, Any]] | None = None
    response_format: dict[str, Any] | None = None
    structured_outputs: dict[str, Any] | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    reasoning_effort: str | None = None
    thinking_token_budget: Whole | None = None

    @field_validator(
        "stop_token_ids",
        "bad_words",
        "logit_bias",
        "tools",
        "documents",
        "response_format",
        "structured_outputs",
        "chat_template_kwargs",
        mode="before",
    )
    @classmethod
    def _from_json_text(cls, value: Any) -> Any:
        return unpack(value, "the text")

    @field_validator("tool_choice", mode="before")
    @classmethod
    def _named_tool(cls, value: Any) -> Any:
        return unpack(value, "the text") if isinstance(value, str) and value.startswith("{") else value

    @field_validator("stop", mode="before")
    @classmethod
    def _stop_list(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return unpack(value, "the text") if re.fullmatch(r'\[\s*(".*")?\s*\]', value, re.DOTALL) else [value]

    @field_validator("tools")
    @classmethod
    def _openai_tools(cls, tools: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
        return [tool if "function" in tool else _function_tool(tool) for tool in tools or ()]

    def stated(self) -> dict[str, Any]:
        # vLLM refuses an empty `tools` list, which exports often hold.
        return {name: value for name, value in vars(self).items() if value not in (None, [], {})}


#: Other names for a field. Of several in one record, the last listed here wins, as in vLLM.
_ALIASES = {
    "output_tokens": "max_tokens",
    "max_new_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "functions": "tools",
    **{name: name for name in Params.model_fields},
    "max_completion_tokens": "max_tokens",
}
PARAM_FIELDS = frozenset(_ALIASES)


def read_params(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The generation settings among a record's fields. Empty ones count as not stated."""
    stated = {
        name: fields[alias]
        for alias, name in _ALIASES.items()
        if alias in fields
        and fields[alias] not in MISSING
        # In a log this is the length of the reply, which is 0 where a request failed.
        and not (alias == "output_tokens" and fields[alias] in (0, "0"))
    }
    try:
        return Params.model_validate(stated).stated()
    except ValidationError as error:
        # Deeper parts of the location, like the value itself, may be the user's text.
        problem = error.errors()[0]
        raise ProfileError(f"`{problem['loc'][0]}`: {reason(problem['msg'])}. Fix or remove it.") from None


def encode_params(fields: Mapping[str, Any]) -> tuple[bytes, bytes]:
    """A record's settings as JSON: all of them, and those that are part of the prompt, with sorted keys."""
    try:
        return _encode_pickled(pickle.dumps({name: fields[name] for name in fields if name in PARAM_FIELDS}))
    except RecursionError:
        raise ProfileError(TOO_DEEP) from None


@lru_cache(maxsize=8)
def _encode_pickled(fields: bytes) -> tuple[bytes, bytes]:
    """A log repeats a few settings and tool lists, which cost more to check than to pickle as a key."""
    params = read_params(pickle.loads(fields))
    prompt_params = {name: params[name] for name in _PROMPT_PARAMS if name in params}
    return encode(params), encode(prompt_params, sort_keys=True) if prompt_params else b""


def reason(pydantic_message: str) -> str:
    return pydantic_message.removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
