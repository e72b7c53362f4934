"""The real builds and the trained drafts that `make test-vllm` sets up, and how tests launch them."""

import contextlib
import os
from pathlib import Path

import sqlalchemy as sa
from pydantic import TypeAdapter

from spectune.core.launch import Launch
from spectune.output.export import export
from spectune.output.files import write_atomically
from spectune.storage.database import open_engine, sqlite_url
from spectune.storage.experiment import open_experiment
from spectune.storage.tables import ExperimentRow
from tests.stand_in.client import started
from tests.studies import Study

ROOT = Path(__file__).parents[1]
_HOME = ROOT / ".venv-vllm"

#: Commands by version. 0.32 is on model runner V1, and 0.36 on V2.
BUILDS = {"0.32.0": _HOME / "wrapper/vllm", "0.36.0": _HOME / "wrapper/vllm-0.36"}
PYTHONS = {"0.32.0": _HOME / "bin/python", "0.36.0": _HOME / "layers/0.36/bin/python"}
#: 0.32 as published, whose speculation corrupts sampled output.
CORRUPTING = _HOME / "wrapper/vllm-corrupting"
#: The mended 0.32, with the faults of scripts/cpu-vllm/planted_faults.py.
FAULTY = _HOME / "wrapper/vllm-faulty"

TARGET = "HuggingFaceTB/SmolLM2-135M-Instruct"
DRAFTS = _HOME / "drafts"
TRAINING_PROMPTS = ROOT / "scripts/demo-prompts.jsonl"

# float32, because bfloat16 is very slow on a CPU without AVX-512.
SERVER_ARGS = ("--dtype", "float32", "--enforce-eager", "--max-model-len", "2048")
# One core for each server, so that tests can run side by side.
ENV = {
    "OMP_NUM_THREADS": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_NO_USAGE_STATS": "1",
}


def real_study(folder):
    study = Study(folder)
    study.env = os.environ | ENV
    return study


def stored_launches(out):
    engine = open_engine(sqlite_url(out / "study.db"))
    with engine.connect() as connection:
        conditions = connection.scalar(sa.select(ExperimentRow.conditions))
    return TypeAdapter(list[Launch]).validate_python(open_experiment(engine, "", conditions).launches())


def stored_measurements(study):
    return {launch.number: launch.measurement for launch in stored_launches(study.out)}


@contextlib.contextmanager
def exported_server(result, trial, folder):
    """The server that a trial's exported script starts."""
    script = folder / "serve.sh"
    write_atomically(script, export(result, "shell", trial=trial.number), executable=True)
    with started([str(script)], folder, {"OMP_NUM_THREADS": "1"}) as server:
        assert server.wait_until_ready(), server.log.read_text()
        yield server
