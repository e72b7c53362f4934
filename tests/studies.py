"""Whole studies on the stand-in, through the real command line."""

import itertools
import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import yaml

from spectune.output.result import read_result
from tests.stand_in.scenario import COMMAND, Scenario, read_lines

TARGET_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 512,
    "num_hidden_layers": 12,
    "num_attention_heads": 8,
    "vocab_size": 32000,
    "max_position_embeddings": 8192,
}


def write_checkpoint(folder, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({**TARGET_CONFIG, **changes}))
    (folder / "model.safetensors").write_bytes(b"weights")
    return folder


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Study:
    """A target, a space and a scenario in a folder of their own. By default: n-gram at K=3, greedy."""

    def __init__(self, root: Path):
        self.root, self.out = root, root / "out"
        self.model = write_checkpoint(root / "target")
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("VLLM_")},
            "HF_HUB_OFFLINE": "1",
            "XDG_CACHE_HOME": str(root / "cache"),
            "STAND_IN_SCENARIO": str(root / "scenario.json"),
        }
        #: Options that a command gets unless it has its own.
        self.defaults = {"--vllm": COMMAND, "--temperature": 0, "--space": root / "space.yaml"}
        self.set_scenario()
        self.set_space({"method": "ngram", "lengths": [3]})

    def draft(self, name):
        return str(write_checkpoint(self.root / name, hidden_size=64, num_hidden_layers=2))

    def set_scenario(self, *drafters, **fields):
        scenario = Scenario(drafters, step_ms=2, reply_tokens=32, acceptance_spread=0.03)
        logs = {
            "launch_log": str(self.root / "launches.jsonl"),
            "request_log": str(self.root / "requests.jsonl"),
        }
        replace(scenario, **{**logs, **fields}).write(self.root / "scenario.json")

    def set_space(self, *drafters):
        entries = [{"variants": [], **drafter} for drafter in drafters]
        (self.root / "space.yaml").write_text(yaml.safe_dump({"drafters": entries}))

    def write_prompts(self, records):
        path = self.root / "prompts.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return str(path)

    def command(self, *arguments, verb="optimize"):
        defaults = {"--model": self.model, "--out": self.out, **self.defaults}
        words = [word for flag, value in defaults.items() if flag not in arguments for word in (flag, value)]
        return [sys.executable, "-m", "spectune", verb, *map(str, [*words, *arguments])]

    def run(self, *arguments, verb="optimize", status=0):
        done = subprocess.run(
            self.command(*arguments, verb=verb), env=self.env, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def start(self, *arguments):
        with (self.root / "output.txt").open("a") as output:
            return subprocess.Popen(self.command(*arguments), env=self.env, stdout=output, stderr=output)

    def optimize(self, *arguments):
        self.run(*arguments)
        return self.result

    def search(self, *arguments):
        """The unfinished result of a run that is interrupted when confirmation begins."""
        with subprocess.Popen(
            self.command(*arguments), env=self.env, stderr=subprocess.PIPE, text=True
        ) as run:
            said = list(itertools.takewhile(lambda line: " confirming " not in line, run.stderr))
            run.terminate()
            said.append(run.stderr.read())
        assert run.returncode in (0, 130), "".join(said)
        return self.result

    @property
    def result(self):
        return read_result(self.out)

    @property
    def exported(self):
        return yaml.safe_load((self.out / "vllm.yaml").read_text())

    @property
    def launches(self):
        return read_lines(self.root / "launches.jsonl")

    @property
    def requests(self):
        return read_lines(self.root / "requests.jsonl")

    def living_servers(self):
        return [
            pid for launch in self.launches for pid in (launch["pid"], launch["child_pid"]) if is_alive(pid)
        ]
