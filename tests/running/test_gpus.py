import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.decide.schedules import batch_ranges
from tests.stand_in.scenario import Behaviour
from tests.stand_in.smi import FakeGpu, Machine
from tests.studies import wait_until, write_checkpoint


def test_trials_run_side_by_side_on_free_groups_and_a_pair_shares_its_gpus(study):
    gpus = [FakeGpu(), FakeGpu(used_mib=150_000), FakeGpu(), FakeGpu(), FakeGpu()]
    study.env["PATH"] = Machine(gpus).install(study.root / "bin")
    study.set_scenario(Behaviour("ngram", acceptance=0.9), start_delay_s=1, step_ms=4)
    result = study.optimize("--concurrency", "2", "--", "-tp", "2")

    groups = [launch["env"]["HIP_VISIBLE_DEVICES"] for launch in study.launches]
    assert sorted(groups[:2]) == ["0,2", "3,4"]
    assert groups[2] == groups[3] == result.confirmation[0].place.removeprefix("GPU ")
    first_request = min(request["time"] for request in study.requests)
    assert study.launches[1]["start_time"] < first_request
    winner, baseline = study.launches[2:4]
    assert max(r["time"] for r in study.requests if r["pid"] == winner["pid"]) < baseline["start_time"]
    assert (result.confirmed, result.machine.platform, result.machine.gpus_per_server) == (True, "rocm", 2)


@pytest.mark.services
def test_a_slower_gpu_does_not_hide_a_gain(study):
    study.env["PATH"] = Machine([FakeGpu()] * 2).install(study.root / "bin")
    study.set_scenario(
        Behaviour("ngram", acceptance=0.95, draft_cost=0.3), gpu_slowdowns=[1.0, 1.9], step_ms=4
    )
    result = study.optimize("--concurrency", "2")
    assert result.trials[1].speedup.value < 1.2
    assert (result.outcome, result.speedup.value > 1.4) == ("gain", True)


def test_a_gpu_gets_a_low_and_a_high_load(study):
    study.env["PATH"] = Machine().install(study.root / "bin")
    assert json.loads(study.run("--json", verb="plan").stdout)["loads"] == ["1 stream", "32 streams"]


def test_the_next_launch_waits_for_the_memory(study):
    study.env["PATH"] = Machine().install(study.root / "bin")
    study.set_scenario(Behaviour("ngram", acceptance=0.1, draft_cost=1))
    process = study.start("--concurrency", "1")
    wait_until(lambda: study.launches)
    Machine([FakeGpu(used_mib=100_000)]).install(study.root / "bin")
    wait_until(lambda: not study.living_servers())
    with pytest.raises(AssertionError, match="waited too long"):
        wait_until(lambda: len(study.launches) > 1, seconds=3)
    Machine().install(study.root / "bin")
    assert process.wait(60) == 0
    assert len(study.result.trials) == 2


def test_a_gpu_that_another_program_takes_mid_run_is_left_out(study):
    study.env["PATH"] = Machine([FakeGpu()] * 3).install(study.root / "bin")
    study.set_scenario(Behaviour("ngram", acceptance=0.1, draft_cost=1), start_delay_s=2)
    process = study.start("--concurrency", "1")
    wait_until(lambda: study.launches)
    Machine([FakeGpu(), FakeGpu(), FakeGpu(used_mib=100_000)]).install(study.root / "bin")
    assert process.wait(60) == 0
    [warning] = (warning for warning in study.result.warnings if "taken" in warning)
    assert warning.startswith("GPU 2 was taken")


def test_nothing_is_launched_on_a_gpu_that_was_taken_during_the_downloads(study):
    planned, later = study.root / "planned", study.root / "later"
    study.env["PATH"] = Machine([FakeGpu()] * 2).install(planned)
    Machine([FakeGpu(used_mib=100_000), FakeGpu()]).install(later)
    tool = planned / "amd-smi"
    changes_after_listing = f'\n[ "$1" != metric ] || cp {later}/amd-smi.json {planned}\n'
    tool.write_text(tool.read_text().replace("exec ", "") + changes_after_listing)
    study.set_scenario(Behaviour("ngram", acceptance=0.1, draft_cost=1))
    study.search("--concurrency", "1")
    assert [launch["env"]["HIP_VISIBLE_DEVICES"] for launch in study.launches[:2]] == ["1", "1"]


@settings(derandomize=True)
@given(st.lists(st.tuples(st.floats(0.1, 8000), st.integers(0, 8)), min_size=1, max_size=5))
def test_schedule_ranges_start_at_one_and_neither_overlap_nor_repeat(levels):
    ranges = batch_ranges(*zip(*levels, strict=True))
    assert [first for first, _, _ in ranges] == [1, *(last + 1 for _, last, _ in ranges[:-1])]
    assert all(first <= last for first, last, _ in ranges)
    assert all(a[2] != b[2] for a, b in itertools.pairwise(ranges))
    assert ranges[-1][2] == max(levels)[1]


def test_a_schedule_changes_between_the_loads():
    assert batch_ranges([1, 8, 64], [5, 5, 0]) == [[1, 22, 5], [23, 4096, 0]]


def test_on_rocm_a_broken_drafter_gets_other_backends_and_the_one_that_works_is_exported(study):
    study.env["PATH"] = Machine().install(study.root / "bin")
    head = write_checkpoint(
        study.root / "head", architectures=["Eagle3LlamaForCausalLM"], num_hidden_layers=1
    )
    study.set_space({"draft": str(head), "lengths": [3]})
    working = Behaviour(
        "eagle3", options={"attention_backend": "ROCM_AITER_FA"}, acceptance=0.9, draft_cost=0.02
    )
    study.set_scenario(working, Behaviour("eagle3", fault="never_accepted"), step_ms=4)
    result = study.optimize("--concurrency", "2")
    assert result.trials[1].cause == "never_accepted"
    assert study.exported["speculative-config"]["attention_backend"] == "ROCM_AITER_FA"
