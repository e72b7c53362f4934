"""Which changes keep a study's launches, and which do not."""

import contextlib
import json
import shlex

import pytest
from pydantic import TypeAdapter

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.launch import Launch
from spectune.core.measurement import Measurement
from spectune.engine.vllm_command import Vllm, read_command
from spectune.errors import InputError
from spectune.output.export import write_exports
from spectune.output.result import read_result
from spectune.planning.conditions import differences
from spectune.planning.deployment import read_deployment
from spectune.planning.options import read_options
from spectune.planning.plan import make_plan
from spectune.running.folder import confirmed_export, set_answer_aside
from spectune.running.launch_log import LaunchLog
from spectune.running.readdress import readdress_kept_export
from spectune.storage.database import open_engine, sqlite_url
from spectune.storage.experiment import open_experiment
from tests.output.results import inconclusive, won


@pytest.fixture
def plan(study, monkeypatch):
    """From the text after `--`, other options, and variables in capitals."""
    monkeypatch.chdir(study.root)
    study.out.mkdir()
    monkeypatch.setattr(
        "spectune.planning.site.find_vllm", lambda command: Vllm(read_command(command)[0], "0.36.0", "cpu")
    )
    profile = study.write_prompts([{"prompt": "Why?"}])

    def plan(words="", **given):
        options = {"model": study.model, "out": study.out, "profile": profile, "space": "space.yaml"}
        with monkeypatch.context() as patch:
            for name in [name for name in given if name.isupper()]:
                patch.setenv(name, given.pop(name))
            return make_plan(read_options(**options | given, server_args=shlex.split(words)))

    return plan


def extra(**settings):
    return {"words": f"--kv-transfer-config '{json.dumps(settings)}'"}


@pytest.mark.parametrize(
    ("before", "after", "differs"),
    [
        ({}, {"GPU_MAX_HW_QUEUES": "1"}, "GPU_MAX_HW_QUEUES"),
        ({"KNOB": "1", "env": "KNOB"}, {"KNOB": "2", "env": "KNOB"}, "KNOB"),
        ({"vllm": "env KNOB=1 vllm"}, {"vllm": "env KNOB=2 vllm"}, "KNOB"),
        ({"vllm": "numactl -N 0 vllm"}, {"vllm": "numactl -N 1 vllm"}, "command"),
        (extra(token="hush-1", size=1), extra(token="hush-1", size=2), "size"),
        ({"LMCACHE_URL": "redis://:hush@a"}, {"LMCACHE_URL": "redis://:hush@b"}, "LMCACHE_URL"),
        (extra(token="hush-1", size=1), extra(size=1, token="hush-2"), None),
        ({"vllm": "wrap --token hush-1"}, {"vllm": "wrap --token hush-2"}, None),
        ({"vllm": "env GPU_MAX_HW_QUEUES=1 /a/vllm"}, {"GPU_MAX_HW_QUEUES": "1"}, None),
        ({}, {"words": "--port 1 --served-model-name a --max-logprobs 1 --api-key hush"}, None),
        ({}, {"VLLM_LOGGING_LEVEL": "DEBUG", "TRITON_CACHE_DIR": "/job/7", "VLLM_S3_SECRET": "hush"}, None),
        ({}, {"MY_TOKEN": "hush-and-long-enough", "VLLM_COPY": "hush-and-long-enough"}, None),
        ({}, {"HIP_VISIBLE_DEVICES": "3", "VLLM_SERVICE_HOST": "10.0.0.1"}, None),
        ({"temperature": 0}, {"temperature": 0, "greedy_only": True, "keep_evidence": True}, None),
    ],
)
def test_what_trials_get_counts_and_nothing_else(plan, before, after, differs):
    stored, now = json.dumps(plan(**before).conditions), plan(**after).conditions
    found = "; ".join(differences(json.loads(stored), now, ()))
    assert differs in found if differs else not found
    assert "hush" not in stored + json.dumps(now)


@pytest.mark.parametrize(
    ("path", "given", "counts"),
    [
        ("chat.jinja", {"words": "--chat-template chat.jinja"}, True),
        ("tok/tokenizer.json", {"words": "--tokenizer tok"}, True),
        ("lora/adapter_model.bin", {"words": """--lora-modules '{"name": "a", "path": "lora"}'"""}, True),
        ("target/chat_template.jinja", {}, True),
        ("tuned/E=8.json", {"VLLM_TUNED_CONFIG_FOLDER": "tuned"}, True),
        ("topology.xml", {"NCCL_TOPO_FILE": "topology.xml"}, True),
        ("store.yaml", extra(extra={"settings": "store.yaml"}), True),
        ("kv/block", extra(extra={"path": "kv"}), False),
        ("weights/blob", {"words": "--download-dir weights"}, False),
        ("tls.pem", {"words": "--ssl-certfile tls.pem"}, False),
        ("pin", extra(password_file="pin"), False),
    ],
)
def test_the_contents_of_input_files_count(plan, study, path, given, counts):
    file = study.root / path
    file.parent.mkdir(exist_ok=True)
    file.write_text("one")
    before = plan(**given).conditions
    file.write_text("two")
    assert (plan(**given).conditions != before) == counts


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("size: {}\npassword: {}\n", {"LMCACHE_CONFIG_FILE": "file.sh"}),
        ('export GPU_MAX_HW_QUEUES={} HF_TOKEN={}\nexec vllm "$@"', {"vllm": "sh file.sh"}),
        ('exec vllm "$@" --max-num-seqs {} --api-key {}', {"vllm": "sh file.sh"}),
    ],
)
def test_a_files_settings_count_and_its_secret_leaves_no_trace(plan, study, text, given):
    def conditions(*values):
        (study.root / "file.sh").write_text(text.format(*values))
        return plan(**given).conditions

    assert conditions(1, "abcd") == conditions(1, "wxyz") != conditions(2, "abcd")


def test_a_drafter_whose_file_changed_is_measured_again_and_no_other(plan, study):
    study.set_space({"method": "ngram", "lengths": [3], "server_args": {"chat-template": "own.jinja"}})
    (study.root / "own.jinja").write_text("one")
    first = plan()
    with contextlib.closing(LaunchLog(first)) as log:
        for candidate in (BASELINE, Candidate(first.space.drafters[0], 3)):
            log.add(Launch(log.take_number(), "search", candidate, Measurement()))
    for text, kept in (("one", [0, 1]), ("two", [0])):
        (study.root / "own.jinja").write_text(text)
        with contextlib.closing(LaunchLog(plan())) as log:
            assert [launch.number for launch in log.launches] == kept


def test_a_released_study_resumes_and_from_then_on_all_counts(plan, study, monkeypatch):
    words = """--otlp-traces-endpoint http://host?token=hush-1 --hf-overrides '{"eos_token": "e"}'"""
    monkeypatch.setenv("HIP_FORCE_DEV_KERNARG", "1")
    released = {name: value for name, value in plan().conditions.items() if name not in ("command", "files")}
    released["environment"] = {"VLLM_LOGGING_LEVEL": "DEBUG", "VLLM_SERVICE_HOST": "10.0.0.1"}
    engine = open_engine(sqlite_url(study.out / "study.db"))
    for port, numbers in ((8000, [0, 1]), (8001, [2])):
        released["server arguments"] = {"otlp-traces-endpoint": "http://host?token=hush-1", "port": port}
        for number in numbers:
            launch = TypeAdapter(Launch).dump_python(
                Launch(number, "search", BASELINE, Measurement()), mode="json"
            )
            open_experiment(engine, "", released).add_launch(launch)
    assert "hush" not in "".join(differences(released, plan().conditions, ()))

    with contextlib.closing(LaunchLog(plan(f"{words} --port 9000"))) as log:
        assert (len(log.launches), log.assumed) == (2, ["--hf-overrides", "HIP_FORCE_DEV_KERNARG"])
    assert b"hush" not in (study.out / "study.db").read_bytes()
    with contextlib.closing(LaunchLog(plan(words, GPU_MAX_HW_QUEUES="1"))) as log:
        assert log.launches == []


def test_an_answer_that_outlives_an_inconclusive_run_gets_that_runs_port_and_key(study):
    earlier = won(settings={"port": 8000, "max-num-seqs": 8})
    earlier.trials = [trial for trial in earlier.trials if "port" in trial.server_config]
    study.out.mkdir()
    write_exports(earlier, study.out)
    (study.out / "result.json").write_text(earlier.model_dump_json())
    set_answer_aside(study.out, 9)

    def rerun(words):
        kept = confirmed_export(study.out, inconclusive())
        assert read_result(kept).speculative_config == earlier.speculative_config
        result = inconclusive(kept_export=str(kept.relative_to(study.out)))
        return readdress_kept_export(study.out, result, read_deployment("m", words.split()))

    assert not rerun("--port 8000")
    assert rerun("--port 9000 --api-key hush --max-num-seqs 16")
    assert (study.exported["port"], study.exported["max-num-seqs"]) == (9000, 8)
    assert "needs VLLM_API_KEY" in (study.out / "serve.sh").read_text()
    assert rerun("--port 8000")
    assert study.exported["port"] == 8000


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"greedy_only": True}, "temperature 1.*--temperature 0"),
        ({"model": "https://host/model?token=hush"}, "--model holds"),
        ({"draft": "https://me:hush@host/draft"}, "--draft holds"),
    ],
)
def test_the_plan_refuses(plan, given, message):
    with pytest.raises(InputError, match=message) as error:
        plan(**given)
    assert "hush" not in str(error.value)
