"""How much slower one config is than another, measured afresh by `vllm bench sweep serve`.

The top of a noisy table is overrated, and launches that are minutes apart see different machines. So the
two configs are launched again in pairs, each pair in the other order from the last.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import peers
from scipy.stats import sem, t

from spectune.core.candidate import Candidate


def run_rematch(
    options: argparse.Namespace, folder: Path, pick: Candidate, best: Candidate
) -> dict[str, Any]:
    folder.mkdir()
    order = [each for pair in range(options.pairs) for each in (pick, best)[:: (-1) ** pair]]
    # n-gram lookup compiles itself on its first request, which is no part of its speed.
    command = peers.sweep_command(options, folder, order, **{"num-warmups": 1, "save-detailed": True})
    launches = peers.run_peer([*command, "--num-runs", "2"], options.vllm, folder, lambda _: None)
    own, other = (
        [launch for launch in launches if launch.name == peers.name_of(side.speculative_config)]
        for side in (pick, best)
    )
    losses = [np.log(mean(b.speeds) / mean(a.speeds)) for a, b in zip(own, other, strict=True)]
    margin = t.ppf(0.975, len(losses) - 1) * sem(losses)
    return {
        "regret": _as_regret(mean(losses)),
        "regret_interval": [_as_regret(mean(losses) - margin), _as_regret(mean(losses) + margin)],
        "undisturbed_regret": 1 - _undisturbed_speed(own) / _undisturbed_speed(other),
        "speeds": {side[0].name: [launch.speeds for launch in side] for side in (own, other)},
    }


def _as_regret(log_loss: float) -> float:
    return float(-np.expm1(-log_loss))


def _undisturbed_speed(launches: Sequence[peers.PeerLaunch]) -> float:
    """With each prompt at its fastest. Other work on a shared machine only ever slows a request."""
    tokens, seconds = (
        np.array([repeat[field] for launch in launches for repeat in launch.repeats])
        for field in ("output_lens", "latencies")
    )
    fastest = (tokens / seconds).argmax(axis=0), np.arange(tokens.shape[1])
    return float(tokens[fastest].sum() / seconds[fastest].sum())
