"""Whole studies on the stand-in, as a user runs them."""

import json
import sqlite3
import subprocess
import sys
import time

import optuna
import pytest

import spectune
from spectune.output.export import export
from spectune.search_spaces.drafter import SCHEDULE_KEY
from tests.stand_in.scenario import COMMAND, Behaviour

FAST = {"acceptance": 0.9, "draft_cost": 0.02}
SLOW = {"acceptance": 0.2, "draft_cost": 0.6}


def test_the_fastest_config_is_found_confirmed_and_exported(study):
    draft = study.draft("good")
    study.set_space({"method": "draft_model", "draft": draft}, {"method": "ngram"})
    good = Behaviour("draft_model", acceptance=0.85, draft_cost=0.13)
    study.set_scenario(good, Behaviour("ngram", **SLOW), step_ms=3)
    study.env["VLLM_ROCM_USE_AITER"] = "1"
    done = study.run("--", "--max-num-seqs", "64")
    result = study.result

    assert (result.speculative_config["model"], result.confirmed, result.greedy_only) == (draft, True, False)
    assert (result.outcome, result.speedup.low > 1, result.speedup.value > 2) == ("gain", True, True)
    assert result.launches == len(study.launches)
    assert {trial.status for trial in result.trials if "ngram" in trial.label} == {"pruned"}
    searched = result.launches - len(result.confirmation)
    expected = {
        "model": str(study.model),
        "max-num-seqs": 64,
        "speculative-config": result.speculative_config,
    }
    assert study.exported == expected
    assert expected.items() <= study.launches[searched]["config"].items()
    assert "VLLM_ROCM_USE_AITER" in (study.out / "serve.sh").read_text()
    assert all(words in done.stderr for words in ("Forecast", "#0 baseline: measure", "best: draft_model"))
    assert "only a sample" in " ".join(done.stdout.split())
    assert (study.out / "report.html").exists()
    assert study.living_servers() == []

    caches = {launch["env"].get("VLLM_CACHE_ROOT") for launch in study.launches}
    assert len(caches) == searched + 1 < 8
    kept = set(map(str, study.root.glob("cache/vllm/spectune/*"))) & caches
    assert kept == {study.launches[searched]["env"]["VLLM_CACHE_ROOT"]}
    [stored] = optuna.get_all_study_summaries(f"sqlite:///{study.out}/study.db")
    assert stored.n_trials == len(result.trials) + len(result.confirmation)
    assert stored.best_trial.number == result.winner

    pids = [launch["pid"] for launch in study.launches]
    prompts = [set(), set()]
    for request in study.requests:
        if request["body"].get("return_token_ids") and request["body"].get("stream"):
            prompts[pids.index(request["pid"]) >= searched].add(str(request["body"]["messages"]))
    assert all(prompts)
    assert not prompts[0] & prompts[1]

    assert study.optimize("--", "--max-num-seqs", "64") == result
    assert len(study.launches) == result.launches


@pytest.mark.services
def test_an_inconclusive_run_leaves_a_confirmed_export_in_place(study):
    study.set_scenario(Behaviour("ngram", **FAST))
    result = study.optimize()
    exported = (study.out / "vllm.yaml").read_text()
    assert exported == export(result, "yaml")
    assert exported in [path.read_text() for path in (study.out / "artifacts").iterdir()]

    study.set_scenario(Behaviour("ngram", **SLOW))
    done = study.run("--profile", study.write_prompts({"prompt": f"Question {n}?"} for n in range(5)))
    assert (study.result.outcome, study.result.speculative_config) == ("inconclusive", None)
    assert "distinct conversations" in study.result.unsettled.reason
    assert "Do not speculate" not in done.stdout
    assert (study.out / "vllm.yaml").read_text() == exported


def test_the_baseline_can_win_through_the_python_api(study, monkeypatch):
    study.set_scenario(Behaviour("ngram", **SLOW))
    for name, value in study.env.items():
        monkeypatch.setenv(name, value)
    options = {"vllm": COMMAND, "out": study.out, "space": study.root / "space.yaml", "concurrency": [2]}
    result = spectune.optimize(study.model, quiet=True, **options)
    assert (result.speculative_config, result.speedup.value, result.outcome) == (None, 1, "no_gain")
    assert result.challenger.speedup.high < 1.05
    assert result.traffic.temperatures == [1.0]
    assert study.exported == {"model": str(study.model)}


@pytest.mark.services
def test_a_drafter_that_corrupts_sampling_is_exported_only_on_the_users_word(study):
    draft = study.draft("draft")
    study.set_space({"method": "ngram", "lengths": [3]}, {"draft": draft, "lengths": [3]})
    corrupting = Behaviour("ngram", fault="corrupt_when_sampling", **FAST)
    study.set_scenario(corrupting, Behaviour("draft_model", acceptance=0.8, draft_cost=0.15))
    prompts = ["--profile", study.write_prompts({"prompt": f"Private question {n}"} for n in range(60))]
    done = study.run(*prompts, "--keep-evidence")
    assert study.exported["speculative-config"]["model"] == draft
    assert (study.result.greedy_only, study.result.confirmed) == (False, True)
    assert "--greedy-only" in done.stderr
    (saved,) = study.out.glob("logs/*.exchange.json")
    exchange = json.loads(saved.read_text())
    assert (exchange["request"]["temperature"] > 0, saved.stat().st_mode & 0o077) == (True, 0)
    others = (path for path in study.out.rglob("*") if path.is_file() and path != saved)
    assert not any(exchange["reply"].encode() in path.read_bytes() for path in others)

    done = study.run(*prompts, "--greedy-only")
    assert (study.result.greedy_only, study.result.confirmed) == (True, True)
    assert study.exported["speculative-config"]["method"] == "ngram"
    assert study.exported["override-generation-config"] == {"temperature": 0}
    assert "greedy traffic only" in " ".join(done.stdout.split())
    assert "greedy traffic only" in (study.out / "vllm.yaml").read_text()

    launches = len(study.launches)
    study.run(*prompts)
    assert (study.exported["speculative-config"]["model"], len(study.launches)) == (draft, launches)


def test_a_winner_that_fails_confirmation_is_never_exported(study):
    study.set_scenario(Behaviour("ngram", fault="corrupt", from_launch=2, **FAST), Behaviour("ngram", **FAST))
    result = study.optimize()
    assert (result.speculative_config, result.trials[1].status) == (None, "rejected")
    refusal = subprocess.run(
        [sys.executable, "-m", "spectune", "export", study.out, "--trial", "1"],
        capture_output=True,
        text=True,
    )
    assert (refusal.returncode, refusal.stdout) == (2, "")


@pytest.mark.parametrize(("incumbent_length", "decision"), [(1, "change"), (6, "keep")])
@pytest.mark.services
def test_the_incumbent_is_kept_or_changed(study, incumbent_length, decision):
    study.set_scenario(Behaviour("ngram", **FAST), step_ms=5)
    incumbent = {"method": "ngram", "num_speculative_tokens": incumbent_length}
    result = study.optimize("--", "--speculative-config", json.dumps(incumbent))
    assert (result.decision, result.confirmed) == (decision, True)
    assert (result.speculative_config == incumbent) == (decision == "keep")
    assert (result.versus_incumbent.low > 1) == (decision == "change")
    assert "speculative-config" not in study.launches[0]["config"]


@pytest.mark.services
def test_a_schedule_wins_where_short_drafts_are_best_at_high_load(study):
    study.set_space({"method": "draft_model", "draft": study.draft("good"), "lengths": [1, 7]})
    study.set_scenario(Behaviour("draft_model", acceptance=0.8, draft_cost=0), token_cost=0.05, step_ms=8)
    result = study.search("--concurrency", "1,32", "--sampler", "grid")
    leader = result.trials[result.winner]
    assert [length for *_, length in leader.speculative_config[SCHEDULE_KEY]] == [7, 1]
    assert [load.load for load in leader.loads] == ["1 stream", "32 streams"]


def test_drafters_that_differ_only_in_their_settings_are_told_apart(study):
    twins = [{"method": "ngram", "lengths": [3], "env": {"VLLM_A": n, "VLLM_B": 1}} for n in (0, 1)]
    study.set_space(*twins)
    study.set_scenario(Behaviour("ngram", **SLOW))
    labels = [trial.label.split()[-2:] for trial in study.search().trials[1:]]
    assert labels == [["VLLM_A=0", "K=3"], ["VLLM_A=1", "K=3"]]


def test_limits_that_nothing_meets_are_reported_with_the_nearest_miss(study):
    study.set_scenario(Behaviour("ngram", **FAST))
    result = study.search("--slo", "e2e_p50<1ms", "--request-rate", "40")
    assert result.objective == "goodput"
    assert any("The nearest miss is ngram" in warning for warning in result.warnings)
    assert any("ranked by latency" in note for note in result.notes)


def test_graphs_that_speculation_outgrows_or_gives_up_are_noted(study):
    study.set_scenario(Behaviour("ngram", fault="piecewise_graphs", **SLOW), graph_tokens=15)
    outgrown, given_up = (note for note in study.search("--concurrency", "4").notes if "graph" in note)
    assert all(words in outgrown for words in ("K=3", "(15 tokens)", "--max-cudagraph-capture-size 16"))
    assert given_up.endswith("setting cudagraph_mode=PIECEWISE")

    study.set_scenario(Behaviour("ngram", **SLOW), graph_tokens=15)
    result = study.search("--concurrency", "4", "--", "--max-cudagraph-capture-size", "16")
    assert [note for note in result.notes if "graph" in note] == []


def test_long_prompts_are_set_aside_for_every_trial_and_counted(study):
    study.set_scenario(Behaviour("ngram", **SLOW), max_model_len=512)
    records = [{"prompt": f"Question {n}: " + "why so? " * (2000 if n % 2 else 3)} for n in range(12)]
    result = study.search("--profile", study.write_prompts(records), "--max-tokens", "8")
    assert result.traffic.too_long >= 2
    assert [trial.status for trial in result.trials if trial.cause] == []
    assert any("Too few distinct prompts" in warning for warning in result.warnings)
    assert any("output limit cut" in warning for warning in result.warnings)


def test_prompts_and_secrets_are_written_nowhere(study):
    draft = study.draft("echoes")
    study.set_space(
        {"method": "ngram", "lengths": [3]}, {"method": "draft_model", "draft": draft, "lengths": [3]}
    )
    study.set_scenario(Behaviour("draft_model", fault="http_500"), Behaviour("ngram", **FAST))
    prompts = study.write_prompts({"prompt": f"Case {n}: the CONFIDENTIAL merger plan"} for n in range(40))
    deployment = ["--api-key", "sk-live-key", "--hf-token", "hf_live_token", "--served-model-name", "prod"]
    done = study.run("--profile", prompts, "--", *deployment, "--port", "9", "--disable-log-stats")

    assert study.result.confirmed
    assert (study.exported["served-model-name"], study.exported["port"]) == ("prod", 9)
    assert study.result.secret_variables == ["VLLM_API_KEY", "HF_TOKEN"]
    written = b"".join(path.read_bytes() for path in study.out.rglob("*") if path.is_file())
    for private in (b"CONFIDENTIAL", b"sk-live-key", b"hf_live_token"):
        assert private not in written + (done.stdout + done.stderr).encode()
    with sqlite3.connect(study.out / "study.db") as database:
        assert database.execute("SELECT COUNT(*) FROM spectune_samples").fetchone()[0] > 20


def test_the_budget_is_a_hard_limit_that_ends_with_an_answer(study):
    study.set_scenario(Behaviour("ngram", fault="hang_at_start"))
    began = time.monotonic()
    result = study.optimize("--budget", "20s")
    # Against the hang's own deadline of 90 minutes.
    assert time.monotonic() - began < 40
    assert (result.outcome, result.speculative_config, result.confirmed) == ("inconclusive", None, False)
    assert [(each.lengths, "budget" in each.reason) for each in result.untried] == [([3], True)]
    assert any("budget" in warning for warning in result.warnings)
    assert study.living_servers() == []


def test_failures_are_remembered_until_retried(study):
    study.set_scenario(Behaviour("ngram", fault="missing_package"))
    done = study.run()
    assert (study.result.trials[1].cause, study.result.confirmed) == ("missing_package", False)
    assert str(study.out / study.result.trials[1].log) in done.stderr
    study.set_scenario(Behaviour("ngram", **SLOW))
    assert study.optimize().trials[1].status == "failed"
    assert [trial.status for trial in study.search("--retry-failed").trials] == ["complete", "pruned"]
    assert [trial.number for trial in study.result.trials] == [0, 2]


def test_a_fault_of_the_machine_ends_the_search_and_is_forgotten_on_resuming(study):
    study.set_space({"method": "ngram", "lengths": [3]}, {"method": "suffix", "lengths": [3]})
    study.set_scenario(*(Behaviour(method, fault="disk_full") for method in ("ngram", "suffix")))
    result = study.optimize()
    assert ([trial.cause for trial in result.trials], result.confirmed) == ([None, "disk_full"], False)
    assert any("stopped early" in warning and "No space left" in warning for warning in result.warnings)
    study.set_scenario(*(Behaviour(method, fault="missing_package") for method in ("ngram", "suffix")))
    assert [trial.cause for trial in study.optimize().trials] == [None, *["missing_package"] * 2]


def test_the_search_stops_when_every_method_fails_alike(study):
    drafts = [{"method": "draft_model", "draft": study.draft(name), "lengths": [3]} for name in "abcd"]
    study.set_space({"method": "ngram", "lengths": [3]}, {"method": "suffix", "lengths": [3]}, *drafts)
    study.set_scenario(*(Behaviour(m, fault="out_of_memory") for m in ("ngram", "suffix", "draft_model")))
    result = study.optimize("--sampler", "grid")
    assert result.launches == 4
    assert any("failed in the same way" in warning for warning in result.warnings)


def test_a_baseline_that_will_not_start_ends_the_run_and_is_tried_again(study):
    study.set_scenario(Behaviour("none", fault="out_of_memory"))
    message = study.run(status=1).stderr.partition("Error: ")[2]
    assert all(
        words in message for words in ("baseline", "Out of memory", "--max-model-len", "000-baseline.log")
    )
    assert not (study.out / "vllm.yaml").exists()
    study.set_scenario(Behaviour("ngram", **SLOW))
    assert study.optimize().finished


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vllm", "no-such-vllm"], "Cannot find vLLM"),
        (["--model", "nobody/no-such-model"], "nobody/no-such-model"),
        (["--no-such-option"], "No such option"),
        (["--concurrency", "lots"], "lots"),
        (["--objective", "goodput"], "needs a latency limit"),
        (["--profile", "absent.jsonl"], "absent.jsonl"),
        (["--", "-sc", '{"method": "ngram", "rejection_sample_method": "synthetic"}'], "synthetic"),
    ],
)
def test_bad_input_is_explained_and_leaves_nothing_behind(study, arguments, message):
    assert message in study.run(*arguments, status=2).stderr
    assert not study.out.exists()


def test_plan_launches_nothing(study):
    other = study.draft("other")
    (study.root / "other" / "config.json").write_text(json.dumps({"model_type": "llama", "vocab_size": 7}))
    study.set_space({"method": "ngram", "lengths": [2, 4]}, {"method": "draft_model", "draft": other})
    plan = json.loads(study.run("--json", verb="plan").stdout)
    assert [(d["method"], d["draft"], d["lengths"]) for d in plan["drafters"]] == [("ngram", None, [2, 4])]
    assert [(s["draft"], "vocab" in s["reason"]) for s in plan["skipped"]] == [(other, True)]
    assert (study.launches, study.out.exists()) == ([], False)


def test_agent_traffic_with_a_request_that_no_server_takes_still_tunes(study):
    def conversation(n):
        turns = [("user", f"Task {n}, step {turn}.{' BAD' * (n % 5 == turn == 2)}") for turn in range(4)]
        replied = [pair for turn in turns for pair in (turn, ("assistant", "Done with that step. " * 20))]
        return {"messages": [{"role": role, "content": text} for role, text in replied]}

    study.set_scenario(Behaviour("ngram", **FAST), refused_text="BAD")
    result = study.optimize("--profile", study.write_prompts(map(conversation, range(30))))
    assert (result.speculative_config["method"], result.confirmed) == ("ngram", True)
    assert any("Even the baseline refused" in warning for warning in result.warnings)
    assert result.confirmation[0].loads[0].prefix_cache_hit_rate > 0.15


def test_a_rare_sampled_request_is_enough_to_reject_corrupt_sampling(study):
    study.set_scenario(Behaviour("ngram", fault="corrupt_when_sampling", **FAST))
    records = [{"prompt": f"Question {n}?", "temperature": 0.9 * (n == 0)} for n in range(400)]
    command = [
        w for w in study.command("--profile", study.write_prompts(records)) if w not in ("--temperature", "0")
    ]
    subprocess.run(command, env=study.env, check=True, capture_output=True)
    assert (study.result.speculative_config, study.result.trials[1].cause) == (None, "wrong_output")


def test_a_draft_that_was_trained_again_is_measured_again(study):
    draft = study.draft("draft")
    study.set_space({"method": "draft_model", "draft": draft, "lengths": [3]})
    study.set_scenario(Behaviour("draft_model", **SLOW))
    study.search()
    (study.root / "draft" / "model.safetensors").write_bytes(b"new weights")
    assert [trial.number for trial in study.search().trials] == [0, 2]


def test_an_incumbent_that_was_not_measured_is_not_dropped(study):
    study.set_scenario(Behaviour("ngram", fault="hang_at_start"))
    incumbent = '{"method": "ngram", "num_speculative_tokens": 3}'
    assert "keep it for now" in study.run("--budget", "15s", "--", "-sc", incumbent, status=1).stderr
    assert not (study.out / "vllm.yaml").exists()
