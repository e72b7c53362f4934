"""A vLLM plugin that spoils speculation on purpose, on model runner V1, to test the output check.

The JSON file that PLANTED_FAULTS names is read at every verifying step. Each key is a share from 0 to 1:

    temperature   how far the temperature of draft positions is moved towards 1
    unverified    the draft tokens that are accepted whatever the target says
    long_context  the positions beyond 4,000 tokens of context that get a random token as their top choice
"""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

LONG_CONTEXT = 4000


def _share(name: str) -> float:
    return float(json.loads(Path(os.environ["PLANTED_FAULTS"]).read_text()).get(name, 0))


def _favour(logits: torch.Tensor, rows: torch.Tensor, tokens: torch.Tensor, by: float) -> None:
    logits[rows, tokens[rows].long()] = logits[rows].amax(dim=-1) + by


def register() -> None:
    from vllm.v1.sample import rejection_sampler
    from vllm.v1.worker.gpu_model_runner import GPUModelRunner

    constrain = rejection_sampler.apply_sampling_constraints
    verify, sample = rejection_sampler.rejection_sample, GPUModelRunner._sample

    def wrong_temperature(logits: torch.Tensor, ends: torch.Tensor, sampling: Any) -> torch.Tensor:
        if not sampling.all_greedy:
            moved = sampling.temperature + _share("temperature") * (1 - sampling.temperature)
            sampling = replace(sampling, temperature=torch.where(sampling.temperature > 0, moved, 0))
        return constrain(logits, ends, sampling)

    def unverified(drafts: torch.Tensor, *arguments: Any, **options: Any) -> torch.Tensor:
        logits = arguments[4]
        _favour(logits, (torch.rand(len(drafts)) < _share("unverified")) & (drafts >= 0), drafts, by=30)
        return verify(drafts, *arguments, **options)

    def wrong_logits(runner: Any, logits: torch.Tensor, drafts: Any) -> Any:
        if drafts is not None:
            contexts = torch.tensor(
                runner.input_batch.num_computed_tokens_cpu[: len(drafts.num_draft_tokens)]
            )
            is_long = (contexts > LONG_CONTEXT).repeat_interleave(torch.tensor(drafts.num_draft_tokens) + 1)
            rows = is_long & (torch.rand(len(logits)) < _share("long_context"))
            _favour(logits, rows, torch.randint(100, logits.shape[1], (len(logits),)), by=10)
        return sample(runner, logits, drafts)

    rejection_sampler.apply_sampling_constraints = wrong_temperature
    rejection_sampler.rejection_sample = unverified
    GPUModelRunner._sample = wrong_logits
