import json
import os
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.engine.config_file import render_config
from spectune.errors import InputError
from spectune.output.export import FORMATS, export, write_exports
from spectune.planning.deployment import read_deployment
from tests.output.results import EAGLE, MODEL, STUDIES, interval, won

AWKWARD = 'it\'s "$HOME" `echo x` $(echo y) \\ ;\nsecond line'


def comments(text):
    return " ".join(line.lstrip("# ") for line in text.splitlines() if line.startswith("#"))


@pytest.fixture
def run(tmp_path):
    """Run a script with a `vllm` on PATH that prints its arguments and environment."""
    program = tmp_path / "bin dir" / "vllm"
    program.parent.mkdir()
    program.write_text(
        f"#!{sys.executable} -S\nimport json, os, sys\nprint(json.dumps([sys.argv[1:], dict(os.environ)]))"
    )
    program.chmod(0o755)

    def run(*command, **env):
        path = f"{program.parent}:{os.defpath}"
        return subprocess.run(command, env={"PATH": path, **env}, cwd="/", capture_output=True, text=True)

    run.program = program
    return run


@pytest.mark.parametrize(
    ("config", "written"),
    [
        ({"enable_prefix_caching": False}, {"no-enable-prefix-caching": True}),
        ({"disable-log-stats": False, "no-enforce-eager": False}, {}),
        ({"seed": None, "middleware": []}, {}),
        (
            {"seed": 0, "revision": "1e3", "tokenizer": "no"},
            {"seed": 0, "revision": "1e3", "tokenizer": "no"},
        ),
        ({"lora-modules": [{"name": "a"}, "b=c"]}, {"lora-modules": ['{"name": "a"}', "b=c"]}),
        ({"hf_overrides": {"a_b": False, "c": None}}, {"hf-overrides": {"a_b": False, "c": None}}),
        ({"hf_overrides.a_b": False}, {"hf-overrides.a_b": "false"}),
    ],
)
def test_config_is_written_as_every_vllm_reads_it(config, written):
    assert yaml.safe_load(render_config({"model": "m", **config})) == {"model": "m", **written}


def test_yaml_says_what_the_answer_holds_for():
    study = won(greedy_only=True, warnings=["The baseline drifted."], secret_variables=["VLLM_API_KEY"])
    text = export(study, "yaml")
    assert yaml.safe_load(text) == study.trials[3].server_config
    for words in (
        "1.84x (95% interval 1.78 to 1.90)",
        "confirmed by 1 pair of fresh launches",
        "only a sample",
        "2 x Made-up GPU (gfx942), vLLM 0.32.0",
        "greedy traffic only",
        "The baseline drifted.",
        "VLLM_ROCM_USE_AITER=1",
        "VLLM_API_KEY",
    ):
        assert words in comments(text)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.text(st.sampled_from("a: #\n\r\x00\x1b\x85\u2028\ufeff\ufffeé"), max_size=150))
def test_any_text_in_the_header_stays_a_comment(text):
    study = won(warnings=[text], model=text, env={"VLLM_X": text})
    assert yaml.safe_load(export(study, "yaml")) == study.trials[3].server_config


def test_baseline_answer_has_no_speculative_config():
    text = export(STUDIES["baseline wins"](), "yaml")
    assert text.startswith("# Do not speculate.")
    assert yaml.safe_load(text) == {"model": MODEL, "tensor-parallel-size": 2}


@pytest.mark.parametrize("format", FORMATS)
def test_another_trial_is_labelled_unconfirmed(format):
    text = export(won(), format, trial=4)
    assert "unconfirmed" in text
    assert "1.84x" not in text
    assert "ngram" in text


def test_json_is_confirmed_only_for_the_answer():
    exports = {number: json.loads(export(won(), "json", trial=number)) for number in (None, 1, 3, 7)}
    assert [each["confirmed"] for each in exports.values()] == [True, False, True, True]
    assert exports[None]["speculative_config"] == won().speculative_config
    assert not json.loads(export(won(confirmed=False, speedup=interval(1.9)), "json"))["confirmed"]


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        ("winner", {"trial": 5}, "was rejected.*unlikely.*logs/5.log"),
        ("winner", {"trial": 6}, "failed.*out of memory"),
        ("winner", {"trial": 99}, "no trial 99"),
        ("winner", {"image": "mine"}, "only to --format compose"),
        ("winner", {"format": "toml"}, "Choose from yaml"),
        ("unfinished", {}, "no answer yet.*--trial 1"),
        ("empty", {}, "no answer yet"),
    ],
)
def test_refusals_name_the_cause(study, options, message):
    with pytest.raises(InputError, match=message):
        export(STUDIES[study](), **{"format": "yaml", **options})


@pytest.mark.parametrize("method", ["synthetic", "fly"])
def test_lossy_acceptance_is_never_exported(method, tmp_path):
    study = won(drafter=EAGLE.with_options({"rejection_sample_method": method}))
    with pytest.raises(InputError, match=method):
        write_exports(study, tmp_path)
    assert not list(tmp_path.iterdir())


def test_serve_script_works_from_anywhere_and_passes_arguments_on(tmp_path, run):
    folder = tmp_path / "my study's $folder"
    folder.mkdir()
    write_exports(won(env={"VLLM_X": AWKWARD}, warnings=["one\nexit 3"]), folder)
    (tmp_path / "link").symlink_to(folder / "serve.sh")
    arguments, env = json.loads(run(tmp_path / "link", "--port", "a b").stdout)
    assert arguments == ["serve", "--config", str(folder / "vllm.yaml"), "--port", "a b"]
    assert env["VLLM_X"] == AWKWARD


def test_serve_script_runs_the_program_that_vllm_names(tmp_path, run):
    write_exports(won(), tmp_path)
    moved = run.program.rename(run.program.with_name("other"))
    assert json.loads(run(tmp_path / "serve.sh", VLLM=str(moved)).stdout)[0][0] == "serve"


@pytest.mark.parametrize("env", [{}, {"VLLM_API_KEY": ""}])
def test_keyed_deployment_never_comes_up_open(tmp_path, run, env):
    write_exports(won(secret_variables=["VLLM_API_KEY"]), tmp_path)
    refused = run(tmp_path / "serve.sh", **env)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "VLLM_API_KEY" in refused.stderr
    assert json.loads(run(tmp_path / "serve.sh", VLLM_API_KEY="key").stdout)[1]["VLLM_API_KEY"] == "key"


def test_shell_export_needs_no_other_file(run):
    study = won(settings={"served-model-name": [AWKWARD, "b"], "enable-prefix-caching": False})
    arguments, _ = json.loads(run("sh", "-c", export(study, "shell")).stdout)
    assert arguments == [
        *("serve", MODEL, "--tensor-parallel-size", "2"),
        *("--speculative-config", json.dumps(study.speculative_config)),
        *("--served-model-name", AWKWARD, "b", "--no-enable-prefix-caching"),
    ]


def test_serve_sh_runs_the_vllm_that_was_measured_while_it_exists(tmp_path):
    study = won()
    write_exports(study.model_copy(update={"vllm_command": ["echo", "measured one"]}), tmp_path)
    served = subprocess.run([tmp_path / "serve.sh"], capture_output=True, text=True)
    assert served.stdout.startswith("measured one serve --config")
    write_exports(study.model_copy(update={"vllm_command": ["/gone/vllm"]}), tmp_path)
    served = subprocess.run(
        [tmp_path / "serve.sh"], capture_output=True, text=True, env={"VLLM": "/bin/echo"}
    )
    assert served.stdout.startswith("serve --config")


def with_secrets(vllm="vllm"):
    """A study of a deployment that has secrets inside its flags, and the variables that give them back."""
    extra = {"url": "https://host/$x?zone=a&token=hush-1", "headers": {"Authorization": "Bearer hush-2"}}
    deployment = read_deployment("m", ["--kv-transfer-config", json.dumps(extra)], vllm)
    study = won(
        settings=deployment.settings,
        vllm_command=list(deployment.command),
        secret_variables=list(deployment.secret_variables),
        withheld_flags=list(deployment.withheld_flags),
    )
    return study, extra, deployment.withheld


def test_serve_script_puts_withheld_secrets_back_or_stops(tmp_path, run):
    study, extra, secrets = with_secrets("vllm --password hush-3")
    write_exports(study, tmp_path)
    assert not any("hush" in export(study, format) for format in FORMATS)
    refused = run(tmp_path / "serve.sh")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "SECRET_KV_TRANSFER_CONFIG_TOKEN" in refused.stderr
    arguments, _ = json.loads(run(tmp_path / "serve.sh", **secrets).stdout)
    assert arguments[:3] == ["--password", "hush-3", "serve"]
    assert json.loads(arguments[arguments.index("--kv-transfer-config") + 1]) == extra


def test_containers_refer_to_withheld_secrets():
    study, _, _ = with_secrets()
    name = "SECRET_KV_TRANSFER_CONFIG_TOKEN"
    assert f"/$$x?zone=a&token=${{{name}:?" in export(study, "compose")
    pod = next(yaml.safe_load_all(export(study, "kubernetes")))["spec"]["template"]["spec"]["containers"][0]
    assert f"/$$x?zone=a&token=$({name})" in " ".join(pod["args"])
    assert name in [variable["name"] for variable in pod["env"] if "valueFrom" in variable]


def test_what_only_the_wrapper_sets_is_not_silently_dropped(run):
    study = won(vllm_command=["/gone/wrap.sh"], script_settings=["script 0123456789abcdef"])
    with pytest.raises(InputError, match="a container would lack"):
        export(study, "compose")
    refused = run("sh", "-c", export(study, "shell"))
    assert (refused.returncode, refused.stdout) == (2, "")


def test_the_files_of_variables_are_mounted_unless_the_image_has_them():
    env = {"LD_PRELOAD": "/usr/lib/libtcmalloc.so:/data/a.so", "PYTORCH_TUNABLEOP_FILENAME": "/tuned/r.csv"}
    _, *binds = yaml.safe_load(export(won(env=env), "compose"))["services"]["vllm"]["volumes"]
    assert [(bind["source"], bind["read_only"]) for bind in binds] == [
        ("/data/a.so", True),
        ("/tuned", False),
    ]
