"""What the user asked for, from the command line or from Python."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from spectune.core.goal import Objective
from spectune.errors import InputError
from spectune.profiles.units import parse_duration


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


def _comma_separated(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple | range) else str(value)


def _texts(value: Any) -> Any:
    return [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Numbers = Annotated[str, BeforeValidator(_comma_separated)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]
Text = Annotated[str, BeforeValidator(str), Field(min_length=1)]


class Options(BaseModel):
    """Named as the options of `spectune optimize`; `server_args` are the arguments after `--`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: Text
    profile: Text = "starter"
    out: Path | None = None
    vllm: Text = Field(default="vllm", repr=False)
    server_args: Texts = Field(default=(), repr=False)
    concurrency: Numbers | None = None
    request_rate: Numbers | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    method: Texts = ()
    draft: Texts = ()
    space: Path | None = None
    objective: Objective | None = None
    slo: Texts = ()
    budget: Seconds | None = None
    sampler: Literal["guided", "tpe", "random", "grid"] = "guided"
    gpus: Numbers | None = None
    ray: str | None = None
    storage: str | None = Field(default=None, repr=False)
    #: Long enough to read 600 GB of weights at 200 MB/s, and then to compile kernels.
    start_timeout: Seconds = 5400.0
    stall_timeout: Seconds = 300.0
    retry_failed: bool = False
    env: Texts = ()
    greedy_only: bool = False
    keep_evidence: bool = False
    no_sweep: bool = False

    @property
    def folder(self) -> Path:
        name = re.sub(r"[^\w.-]", "_", Path(self.model).resolve().name)
        return (self.out or Path("spectune-runs", name)).expanduser()


def read_options(**given: Any) -> Options:
    try:
        return Options(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        flag = str(problem["loc"][0]).replace("_", "-")
        raise InputError(f"--{flag}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}.") from None
