import json
import subprocess
from pathlib import Path

import pytest
import yaml

from spectune.core.candidate import Candidate
from spectune.search_spaces.methods import METHODS
from spectune.search_spaces.runtime import Runtime
from tests.real_vllm import PYTHONS
from tests.search_spaces import checkpoints as c
from tests.search_spaces.test_study_targets import STUDY, publish


def every_launch(hub, runtime):
    eagle = c.model(num_hidden_layers=1) | {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}
    drafts = {"a/eagle": eagle, "a/small": c.model()}
    for name, config in drafts.items():
        hub.add(name, config)
    for target in STUDY:
        publish(hub, target)
    spaces = [c.space_for(target, runtime) for target in STUDY]
    spaces.append(c.space_for("Qwen/Qwen3-8B", runtime, methods=["ngram_gpu", "suffix"], drafts=list(drafts)))
    for drafter in (drafter for space in spaces for drafter in space.drafters):
        for change in ({}, *drafter.variants, *drafter.fallbacks):
            yield Candidate(drafter.with_options(change), drafter.lengths[-1])


@pytest.mark.vllm
@pytest.mark.parametrize("version", PYTHONS)
def test_real_vllm_parses_every_method_with_its_variants_and_fallbacks(version, hub, tmp_path):
    runtime = Runtime(version, "rocm", server_args={"tensor-parallel-size": 2})
    launches = list(set(every_launch(hub, runtime)))
    assert {launch.drafter.method for launch in launches} == set(METHODS)
    files = [{"speculative-config": x.speculative_config, **x.drafter.server_args} for x in launches]
    wrong = [{"speculative-config": {"lookup": 1}}, {"speculative-config": {"draft_sample_method": "x"}}]
    wrong.append({"speculative-config": {}, "no-such-flag": 1})
    paths = [tmp_path / f"{number}.yaml" for number in range(len(files + wrong))]
    for path, settings in zip(paths, files + wrong, strict=True):
        path.write_text(yaml.safe_dump({"model": "a/target", **settings}))

    command = [PYTHONS[version], Path(__file__).with_name("vllm_parser.py"), *paths]
    parsed = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])

    print(f"vLLM {version} parsed {len(files)} configs")
    assert parsed[: len(files)] == [launch.speculative_config for launch in launches]
    assert [result[:7] for result in parsed[len(files) :]] == ["refused"] * len(wrong)
