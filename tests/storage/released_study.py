"""One small study with the same conditions on every machine, for a release to store and later code to open.

To record it, at a release: `python -m tests.storage.released_study`. A recording is never made again.
"""

import contextlib
import shutil
import sqlite3
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.stand_in.scenario import COMMAND, Behaviour
from tests.stand_in.smi import Machine
from tests.stand_in_hub import StandInHub
from tests.studies import TARGET_CONFIG, Study

RECORDINGS = Path(__file__).with_name("released")


def _conversation(n):
    turns = [
        ("user", f"Question {n}: why is the café shut?"),
        ("assistant", "A holiday."),
        ("user", "Which?"),
    ]
    messages = [{"role": role, "content": text} for role, text in turns[: 3 if n % 3 == 0 else 1]]
    return {"messages": messages, "max_tokens": 24 + n % 4}


@contextlib.contextmanager
def arguments_for(study):
    """Yields the arguments of `study.run`. Models are on a Hub, since a folder's path and age would count."""
    with StandInHub(study.root / "hub") as hub:
        hub.add("acme/target", TARGET_CONFIG)
        hub.add("acme/draft", {**TARGET_CONFIG, "hidden_size": 64, "num_hidden_layers": 2})
        hub.add("acme/big-draft", {**TARGET_CONFIG, "hidden_size": 128, "num_hidden_layers": 2})
        study.env = {k: v for k, v in study.env.items() if not k.startswith(("AITER_", "HSA_", "NCCL_"))}
        study.env |= {**hub.env, "HF_HUB_OFFLINE": "0", "VLLM_ROCM_USE_AITER": "1"}
        study.env["PATH"] = Machine().install(study.root / "bin")
        vllm = study.root / "bin" / "vllm"
        vllm.write_text(f'#!/bin/sh\nexec {COMMAND} "$@"\n')
        vllm.chmod(0o755)
        study.set_space(
            {"method": "draft_model", "draft": "acme/draft", "lengths": [4]},
            {"method": "draft_model", "draft": "acme/big-draft", "lengths": [4]},
            {"method": "ngram", "lengths": [3]},
        )
        study.set_scenario(
            Behaviour("draft_model", "acme/draft", acceptance=0.9, draft_cost=0.02),
            Behaviour("draft_model", "acme/big-draft", acceptance=0.6, draft_cost=1),
            Behaviour("ngram", fault="out_of_memory"),
            step_ms=20,
            version="0.32.0",
        )
        prompts = study.write_prompts(map(_conversation, range(30)))
        yield [
            *("--model", "acme/target", "--vllm", "vllm", "--profile", prompts),
            *("--concurrency", "1,2", "--sampler", "grid", "--", "--max-num-seqs", "64"),
        ]


def _record():
    with tempfile.TemporaryDirectory() as root:
        study = Study(Path(root))
        with arguments_for(study) as arguments:
            study.run(*arguments)
        recording = RECORDINGS / version("spectune")
        recording.mkdir(parents=True)
        shutil.copy(study.out / "result.json", recording)
        with contextlib.closing(sqlite3.connect(study.out / "study.db")) as database:
            (recording / "study.sql").write_text("".join(f"{line}\n" for line in database.iterdump()))


if __name__ == "__main__":
    _record()
