import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.core.candidate import BASELINE, Candidate
from spectune.engine.config_file import command_line
from spectune.engine.server_args import parse_server_args
from spectune.errors import InputError
from spectune.planning.deployment import REPLY_METRICS, read_deployment
from spectune.planning.options import read_options
from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.runtime import Runtime

NGRAM = {"method": "ngram", "num_speculative_tokens": 3}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("-tp 2 --max_model_len=8K", {"tensor-parallel-size": 2, "max-model-len": "8K"}),
        ("--tensor-parallel 2 -O3", {"tensor-parallel-size": 2, "optimization-level": 3}),
        ("--enforce-eager --seed -1", {"enforce-eager": True, "seed": -1}),
        ("--revision 0123456 --x 0.90 --y 0.9", {"revision": "0123456", "x": "0.90", "y": 0.9}),
        ("--served-model-name a b", {"served-model-name": ["a", "b"]}),
        ("--enable-x --no-enable-x", {"no-enable-x": True}),
        ("-cc.mode=0 -cc.custom_ops+ a,b", {"compilation-config": {"mode": 0, "custom_ops": ["a", "b"]}}),
        ("-sc.method ngram -sc.num_speculative_tokens 3", {"speculative-config": NGRAM}),
        ("--kv.size 8K --kv.role 8x", {"kv": {"size": 8192, "role": "8x"}}),
        ("--spec-method ngram --spec-tokens 3", {"speculative-config": NGRAM}),
    ],
)
def test_arguments_are_read_as_vllm_reads_them(words, expected):
    assert parse_server_args(words.split()) == expected


names = st.from_regex(r"x[a-z]{1,6}(-[a-z]{1,5})?", fullmatch=True)
words = st.from_regex(r"[a-z/][a-z =.'$/]{0,9}", fullmatch=True)
values = st.one_of(
    st.just(True), st.integers(-9, 10**9), words, st.dictionaries(words, st.integers(), min_size=1)
)


@settings(derandomize=True, max_examples=60)
@given(st.dictionaries(names, values))
def test_settings_survive_a_command_line(settings):
    _, *flags = command_line({"model": "m", **settings})
    assert parse_server_args([word for flag in flags for word in flag]) == settings


def test_flags_beat_the_config_file(tmp_path):
    path = tmp_path / "serve.yaml"
    text = f"max_num_seqs: 8\r\nport: 1\r\ndtype:\r\nspeculative-config: '{json.dumps(NGRAM)}'\r\n"
    path.write_bytes(text.encode("utf-8-sig"))
    expected = {"max-num-seqs": 8, "port": 2, "speculative-config": NGRAM}
    assert parse_server_args(["--port", "2", "--config", str(path)]) == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("vllm serve m", "must start with a flag"),
        ("-zz 1", "short flag -zz"),
        ("--speculative-config {method:ngram}", "not valid JSON"),
        ("--speculative-config ngram", "JSON object"),
        ("--config /absent.yaml", "No such file"),
        ("--model other", "Keep one"),
        ("--nnodes 2", "spans machines"),
        ("-tp two", "whole number"),
        ("eagle3 -tp 2", "Unexpected argument 'eagle3'. Repeat an option"),
        ("VLLM_API_KEY=hush vllm serve", "Unexpected argument 'VLLM_API_KEY'"),
        ("'--api-key hush'", "--api-key is quoted together"),
        ("--enforce-eager \N{EN DASH}seed 1", "two hyphens"),
        ("-tp 2 --budget 2h", "--budget is an option of spectune"),
        ("--max-tokens 9", "--max-tokens is an option of spectune"),
        ("--config a.yaml --config b.yaml", "only once"),
        ("--config", "takes one file"),
        ("--download-dir", "one path"),
        ("--port --seed 1", "--port must be a whole number"),
        ("--override-generation-config 0", "JSON object"),
        ("-cc.x 1 -cc.x+ a", "not a list"),
    ],
)
def test_bad_arguments_name_their_cause(words, message):
    with pytest.raises(InputError, match=message) as error:
        _ = read_deployment("m", shlex.split(words)).gpus_per_server
    assert "hush" not in str(error.value)


def test_a_config_file_may_spell_flags_as_a_command_line_does(tmp_path):
    path = tmp_path / "serve.yaml"
    path.write_text("--max-model-len: 8192\ntp: 2\n--api-key: hush")
    deployment = read_deployment("m", ["--config", str(path)])
    assert deployment.settings == {"max-model-len": 8192, "tensor-parallel-size": 2}
    assert deployment.secret_variables == ("VLLM_API_KEY",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("revision: 2024-13-45", "month"),
        ("2024-01-01: 1", "keys must be"),
        ("a: &a [*a]", "Circular"),
        ("max-model-len=8192", "lines such as"),
        ("", "must be a mapping"),
        ("a:\n\tb: 1", "line 2. Look for a tab"),
        ("{api-key hush, port: 1}", "a colon and a space after api-key."),
    ],
)
def test_a_bad_config_file_names_its_cause(tmp_path, text, message):
    path = tmp_path / "serve.yaml"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        parse_server_args(["--config", str(path)])


def test_the_model_may_be_named_again_by_another_path(tmp_path, monkeypatch):
    (tmp_path / "m").mkdir()
    monkeypatch.chdir(tmp_path)
    assert read_deployment("./m/", ["--model", str(tmp_path / "m")]).settings == {}


def test_a_drafters_attention_backend_replaces_one_given_in_the_attention_config():
    deployment = read_deployment("m", ["-ac.backend", "ROCM_ATTN", "-ac.other", "1"])
    assert deployment.flat_settings["attention-backend"] == "ROCM_ATTN"
    drafter = Drafter("ngram", server_args={"attention-backend": "TRITON_ATTN"})
    config = deployment.server_config("m", Candidate(drafter, 3))
    assert (config["attention-backend"], config["attention-config"]) == ("TRITON_ATTN", {"other": 1})
    assert deployment.server_config("m", BASELINE)["attention-config"]["backend"] == "ROCM_ATTN"


def test_a_default_temperature_that_is_no_number_is_refused():
    with pytest.raises(InputError, match="temperature is '0', which is not a number"):
        read_deployment("m", []).default_sampling({"temperature": "0"})


@pytest.mark.parametrize(("version", "asked"), [("0.28.0", False), ("0.29.0", True), ("0.1.dev9+g1a", False)])
def test_only_trials_of_a_drafter_ask_for_each_replys_counts_and_only_where_vllm_has_them(version, asked):
    deployment, runtime, ngram = (
        read_deployment("m", []),
        Runtime(version, "rocm"),
        Candidate(Drafter("ngram"), 3),
    )
    assert (REPLY_METRICS in deployment.trial_config("m", ngram, runtime)) == asked
    assert REPLY_METRICS not in deployment.trial_config("m", BASELINE, runtime) | deployment.server_config(
        "m", ngram
    )


def test_a_flag_that_needs_speculation_is_kept_from_the_baseline():
    deployment = read_deployment("m", [f"--{REPLY_METRICS}", "detailed"])
    assert deployment.server_config("m", BASELINE) == {"model": "m"}
    assert deployment.server_config("m", Candidate(Drafter("ngram"), 3))[REPLY_METRICS] == "detailed"


def test_secrets_are_held_apart(monkeypatch):
    monkeypatch.setenv("VLLM_S3_SECRET", "env-secret")
    monkeypatch.setenv("VLLM_MULTI_STREAM_GEMM_TOKEN_THRESHOLD", "8")
    loader = '{"s3_secret_access_key": "nested-secret"}'
    deployment = read_deployment(
        "m", ["--api-key", "12345", "--model-loader-extra-config", loader, "--port", "1"]
    )
    reference = "SECRET_MODEL_LOADER_EXTRA_CONFIG_S3_SECRET_ACCESS_KEY"
    assert deployment.server_config("m", BASELINE) == {
        "model": "m",
        "model-loader-extra-config": {"s3_secret_access_key": f"${{{reference}}}"},
        "port": 1,
    }
    assert deployment.trial_config("m", BASELINE, Runtime("0.36.0", "rocm")) == {
        "model": "m",
        "model-loader-extra-config": json.loads(loader),
    }
    assert deployment.env["VLLM_MULTI_STREAM_GEMM_TOKEN_THRESHOLD"] == "8"
    assert deployment.secret_variables == ("VLLM_S3_SECRET", "VLLM_API_KEY", reference)
    assert {"env-secret", "12345", "nested-secret"} <= set(deployment.secret_values)
    assert deployment.withheld_flags == ("model-loader-extra-config",)


@pytest.mark.parametrize(
    "words",
    [
        "--max-logprobs 1 --log-level ERROR --uvicorn-log-level error",
        "--max-logp 0 --logging-config.formatter json --log-config-file /etc/log.json",
    ],
)
def test_trials_get_neither_the_users_logging_nor_max_logprobs(monkeypatch, words):
    monkeypatch.setenv("VLLM_LOGGING_CONFIG_PATH", "/etc/log.json")
    deployment = read_deployment("m", words.split(), "env VLLM_CONFIGURE_LOGGING=0 vllm")
    drafter = Drafter("ngram", server_args={"max-logprobs": 2}, env={"VLLM_LOGGING_LEVEL": "ERROR"})
    candidate, runtime = Candidate(drafter, 3), Runtime("0.24.0", "rocm")
    assert deployment.trial_config("m", candidate, runtime).keys() == {"model", "speculative-config"}
    assert len(deployment.server_config("m", BASELINE)) == 4
    names = ("VLLM_LOGGING_LEVEL", "VLLM_CONFIGURE_LOGGING", "VLLM_LOGGING_CONFIG_PATH")
    assert [deployment.trial_env(candidate)[name] for name in names] == ["INFO", "1", ""]
    assert [deployment.server_env(candidate)[name] for name in names] == ["ERROR", "0", "/etc/log.json"]


@pytest.mark.parametrize(
    ("words", "temperature"),
    [
        ([], 0.6),
        (["--generation-config", "vllm"], 1),
        (["--override-generation-config", '{"temperature": 0}'], 0),
    ],
)
def test_unstated_sampling_is_the_servers(words, temperature):
    assert read_deployment("m", words).default_sampling({"temperature": 0.6})["temperature"] == temperature


@pytest.mark.parametrize(
    "given",
    [{"temperature": float("nan")}, {"max_tokens": 0}, {"budget": "soon"}, {"sampler": "x"}, {"gpu": 1}],
)
def test_a_bad_option_is_named(given):
    with pytest.raises(InputError, match=f"--{next(iter(given)).replace('_', '-')}"):
        read_options(model="m", **given)


def test_relative_paths_are_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("chat.jinja", "hermes"):
        (tmp_path / name).touch()
    settings = read_deployment(
        "m", ["--chat-template", "chat.jinja", "--tool-call-parser", "hermes"]
    ).settings
    assert settings == {"chat-template": str(tmp_path / "chat.jinja"), "tool-call-parser": "hermes"}
    words = ["--lora-modules", "a=hermes", "--kv-transfer-config.extra.file", "chat.jinja"]
    deployment = read_deployment("m", words, "env VLLM_TUNED_CONFIG_FOLDER=hermes vllm")
    assert deployment.settings == {
        "lora-modules": f"a={tmp_path}/hermes",
        "kv-transfer-config": {"extra": {"file": f"{tmp_path}/chat.jinja"}},
    }
    assert deployment.env["VLLM_TUNED_CONFIG_FOLDER"] == f"{tmp_path}/hermes"
    own = Candidate(Drafter("ngram", server_args={"chat-template": "chat.jinja"}), 3)
    assert deployment.server_config("m", own)["chat-template"] == f"{tmp_path}/chat.jinja"
