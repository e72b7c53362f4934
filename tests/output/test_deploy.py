import json
import subprocess

import jsonschema
import kubernetes_validate
import pytest
import yaml
from check_jsonschema.builtin_schemas import get_builtin_schema

from spectune.engine.config_file import PLAIN_SWITCHES
from spectune.errors import InputError
from spectune.output.export import export, write_exports
from spectune.search_spaces.drafter import Drafter
from tests.output.results import MODEL, ROCM, won
from tests.real_vllm import PYTHONS

MACHINES = {
    "rocm": ROCM,
    "cuda": ROCM.model_copy(update={"platform": "cuda"}),
    "cpu": ROCM.model_copy(update={"platform": "cpu", "gpus_per_server": 0, "vllm_version": "0.32.0+cpu"}),
}


def service(study, **options):
    return yaml.safe_load(export(study, "compose", **options))["services"]["vllm"]


def manifests(study, **options):
    return list(yaml.safe_load_all(export(study, "kubernetes", **options)))


def pod(study):
    return manifests(study)[0]["spec"]["template"]["spec"]


def container(study):
    return pod(study)["containers"][0]


def elaborate(**changes):
    settings = {"host": "127.0.0.1", "port": 9000, "model": "/models/My_Model.v2", "download-dir": "/data"}
    drafter = Drafter("eagle3", "/hub/models--a--b/snapshots/0123")
    return won(settings=settings, drafter=drafter, secret_variables=["VLLM_API_KEY"], **changes)


@pytest.mark.parametrize("platform", MACHINES)
def test_exports_follow_their_schemas(platform):
    study = elaborate(machine=MACHINES[platform])
    jsonschema.validate(yaml.safe_load(export(study, "compose")), get_builtin_schema("vendor.compose-spec"))
    for manifest in manifests(study):
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)


def test_hardware_decides_image_and_devices():
    rocm, cuda, cpu = studies = [won(machine=machine) for machine in MACHINES.values()]
    images = ["vllm/vllm-openai-rocm:v0.32.0", "vllm/vllm-openai:v0.32.0", "vllm/vllm-openai-cpu:v0.32.0"]
    assert [service(study)["image"] for study in studies] == images
    assert [container(study)["image"] for study in studies] == images
    assert service(rocm)["devices"] == ["/dev/kfd", "/dev/dri"]
    assert service(cuda)["deploy"]["resources"]["reservations"]["devices"][0]["count"] == 2
    assert container(rocm)["resources"]["limits"] == {"amd.com/gpu": 2}
    assert container(cuda)["resources"]["limits"] == {"nvidia.com/gpu": 2}
    assert "resources" not in container(cpu)
    assert not {"devices", "deploy"} & service(cpu).keys()


@pytest.mark.parametrize("version", ["0.23.1rc1.dev5+gabc", "0.33.0.dev12", "0.33.0rc2", "dev"])
def test_development_build_needs_an_image(version):
    study = won(machine=ROCM.model_copy(update={"vllm_version": version}))
    with pytest.raises(InputError, match="--image"):
        export(study, "kubernetes")
    assert service(study, image="mine:1")["image"] == "mine:1"


def test_own_host_limits_the_published_port_and_not_the_container():
    study = elaborate()
    assert service(study)["ports"] == [{"target": 9000, "published": "9000", "host_ip": "127.0.0.1"}]
    assert "--host" not in service(study)["command"] + container(study)["args"]
    assert container(study)["ports"][0]["containerPort"] == 9000
    assert "--host 127.0.0.1 is left out" in export(study, "kubernetes")


def test_local_folders_are_mounted():
    expected = {"/models/My_Model.v2": True, "/hub/models--a--b": True, "/data": False}
    assert {bind["source"]: bind["read_only"] for bind in service(elaborate())["volumes"][1:]} == expected
    mounts = container(elaborate())["volumeMounts"][2:]
    assert {mount["mountPath"]: mount["readOnly"] for mount in mounts} == expected
    assert len(service(won(settings={"root-path": "/api"}))["volumes"]) == 1


def test_secrets_are_required_by_reference():
    assert service(elaborate())["environment"]["VLLM_API_KEY"].startswith("${VLLM_API_KEY:?")
    [key] = [entry for entry in container(elaborate())["env"] if entry["name"] == "VLLM_API_KEY"]
    reference = {"name": "vllm-target-8b", "key": "VLLM_API_KEY", "optional": False}
    assert key["valueFrom"]["secretKeyRef"] == reference


def test_dollars_are_not_expanded():
    study = won(settings={"served-model-name": "$A $(B) $$"}, env={"VLLM_X": "${C}"})
    assert service(study)["command"][-1] == container(study)["args"][-1] == "$$A $$(B) $$$$"
    assert service(study)["environment"]["VLLM_X"] == container(study)["env"][0]["value"] == "$${C}"


def test_startup_probe_outlasts_a_slow_load():
    study = won(settings={"ssl-certfile": "/tls/cert.pem"})
    study.trials[3].seconds["launch"] = 2400
    probe = container(study)["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] == 7200
    assert probe["httpGet"]["scheme"] == "HTTPS"


@pytest.mark.parametrize("text", ["1e3", "08", "0o7", "y", "N", ".5e1"])
@pytest.mark.parametrize("format", ["compose", "kubernetes"])
def test_text_that_other_yaml_parsers_would_convert_is_quoted(format, text):
    assert f": '{text}'\n" in export(won(env={"VLLM_X": text}), format)


@pytest.mark.parametrize(
    ("model", "name"), [("/m/Q3.5_B/", "vllm-q3-5-b"), ("__", "vllm"), ("a-" * 50, "vllm" + "-a" * 29)]
)
def test_any_model_gives_a_legal_kubernetes_name(model, name):
    assert manifests(won(model=model))[1]["metadata"]["name"] == name


def test_unix_socket_is_refused():
    with pytest.raises(InputError, match="--format shell"):
        export(won(settings={"uds": "/run/vllm.sock"}), "compose")


PARSE = """
import argparse, json, sys
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser = FlexibleArgumentParser()
serve = ServeSubcommand().subparser_init(parser.add_subparsers())
parsed = [vars(parser.parse_args(arguments)) for arguments in json.load(sys.stdin)]
switches = [each.option_strings[0] for each in serve._actions if type(each) is argparse._StoreTrueAction]
print(json.dumps([parsed, switches], default=str))
"""


@pytest.mark.vllm
@pytest.mark.parametrize("python", PYTHONS.values(), ids=PYTHONS)
def test_real_vllm_reads_every_format_alike(python, tmp_path):
    study = won(
        settings={
            "port": 9000,
            "enable_prefix_caching": False,
            "disable-log-stats": False,
            "seed": None,
            "served-model-name": ["a", "b c"],
            "lora-modules": [{"name": "sql", "path": "/lora"}],
            "override-generation-config": {"temperature": 0},
            "hf-overrides.use_cache": False,
        }
    )
    write_exports(study, tmp_path)
    compose, kubernetes = service(study), container(study)
    commands = [
        ["serve", "--config", str(tmp_path / "vllm.yaml")],
        compose["entrypoint"][1:] + compose["command"],
        kubernetes["command"][1:] + kubernetes["args"],
    ]
    done = subprocess.run([python, "-c", PARSE], input=json.dumps(commands), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    parsed, switches = json.loads(done.stdout.splitlines()[-1])
    assert {switch.removeprefix("--") for switch in switches} <= PLAIN_SWITCHES
    assert len(parsed) == 3
    for arguments in parsed:
        assert (arguments["model_tag"] or arguments["model"]) == MODEL
        assert arguments["speculative_config"] == study.speculative_config
        assert (arguments["enable_prefix_caching"], arguments["disable_log_stats"]) == (False, False)
        assert (arguments["port"], arguments["served_model_name"]) == (9000, ["a", "b c"])
        assert arguments["override_generation_config"] == {"temperature": 0}
        assert arguments["hf_overrides"] == {"use_cache": False}
        assert "name='sql', path='/lora'" in arguments["lora_modules"][0]
