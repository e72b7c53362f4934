"""The hardware and the vLLM that a study ran on."""

from typing import Literal

from pydantic import BaseModel


class Machine(BaseModel):
    platform: Literal["rocm", "cuda", "cpu"]
    #: The GPU's or CPU's name.
    device: str
    architecture: str | None
    #: GPUs that one server uses; 0 on a CPU.
    gpus_per_server: int
    vllm_version: str
