"""The output check on real vLLM 0.32 with planted faults.

It is the longest test. Its file sorts before the other real studies, which then run beside it.
"""

import asyncio
import json
from pathlib import Path

import pytest

from spectune.stats.output_check import wrong_output
from tests.real_vllm import ENV, FAULTY

pytestmark = pytest.mark.vllm


def test_planted_faults_are_rejected(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from planted_faults import DRAFTERS, check, pools, server

    for name, value in ENV.items():
        monkeypatch.setenv(name, value)
    (timed,), long = pools(1)
    faults = tmp_path / "faults.json"
    faults.write_text("{}")
    with server(str(FAULTY), faults, DRAFTERS["draft_model"]) as port:
        sound, sound_long = asyncio.run(check(port, timed)), asyncio.run(check(port, {}, long))
        assert wrong_output([*sound.scores, *sound.probe_scores, *sound_long.scores], []) is None
        # Stronger than the least that is caught, so that the test does not turn on luck.
        for fault, strength, prompts, seen in [
            ("temperature", 1, None, "sampled at temperature 0.1"),
            ("unverified", 0.3, None, "replies"),
            ("long_context", 0.4, long, "a greedy reply to a prompt of 4,"),
        ]:
            faults.write_text(json.dumps({fault: strength}))
            own = asyncio.run(check(port, timed, prompts))
            assert seen in wrong_output([*own.scores, *own.probe_scores], []).words
