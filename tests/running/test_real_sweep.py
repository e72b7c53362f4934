"""Every length in one launch, on real vLLM, and on one that has lost the hook."""

import pytest

from tests.real_vllm import BUILDS, DRAFTS, SERVER_ARGS, TARGET, TRAINING_PROMPTS, real_study

pytestmark = pytest.mark.vllm

NO_HOOK = """
def register():
    from vllm.v1.core.sched.scheduler import Scheduler

    Scheduler.dynamic_sd_lookup = property(lambda self: None, lambda self, value: None)
"""


def arguments(version):
    traffic = ["--profile", TRAINING_PROMPTS, "--max-tokens", 32]
    return ["--vllm", BUILDS[version], "--model", TARGET, *traffic, "--", *SERVER_ARGS]


def test_one_launch_measures_every_length_on_runner_v2(tmp_path):
    study = real_study(tmp_path)
    study.set_space({"draft": str(DRAFTS / "eagle3"), "lengths": [1, 2, 4]})
    result = study.search(*arguments("0.36.0"))
    _, *swept = result.trials
    assert result.launches == 2
    assert [trial.speculative_config["num_speculative_tokens"] for trial in swept] == [1, 2, 4]
    assert {trial.output_check for trial in swept} == {"passed"}
    one, two, four = (trial.loads[0].tokens_per_step for trial in swept)
    assert 1.2 < one < two < four
    assert one <= 2 < four


def test_without_its_hook_the_search_goes_on_with_static_launches(tmp_path):
    plugin = tmp_path / "plugin/no_hook-0.dist-info"
    plugin.mkdir(parents=True)
    (plugin / "METADATA").write_text("Name: no-hook\nVersion: 0\n")
    (plugin / "entry_points.txt").write_text("[vllm.general_plugins]\nno_hook = no_hook:register\n")
    (plugin.parent / "no_hook.py").write_text(NO_HOOK)
    study = real_study(tmp_path)
    study.env["PYTHONPATH"] = str(plugin.parent)
    study.set_space({"method": "ngram", "lengths": [1, 6]})
    result = study.search(*arguments("0.32.0"))
    assert result.launches - 1 == len(result.trials) > 1
    assert {(trial.sweep, trial.cause, trial.output_check) for trial in result.trials} == {
        (None, None, "passed")
    }
    assert any("ngram-sweep.log" in note for note in result.notes)
