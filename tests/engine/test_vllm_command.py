import os
import sys
from pathlib import Path

import pytest

from spectune.engine import vllm_command
from spectune.engine.vllm_command import Vllm, find_vllm
from spectune.errors import InputError


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, whose bin/ is all of PATH."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path


def write_command(folder, body, interpreter="/bin/sh", name="bin/vllm"):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{interpreter}\n{body}\n")
    path.chmod(0o755)
    return path


def write_metadata(folder, **versions):
    for name, version in versions.items():
        path = folder / f"{name}-{version}.dist-info" / "METADATA"
        path.parent.mkdir(parents=True)
        path.write_text(f"Name: {name}\nVersion: {version}\n")


@pytest.mark.parametrize(
    ("version", "platform"),
    [
        ("0.24.0", None),
        ("0.1.dev1+g1a2b3c4", None),
        ("0.32.0+cpu", "cpu"),
        ("0.36.0+cu129", "cuda"),
        ("1.0.0+rocm723", "rocm"),
        ("0.23.1rc1.dev42+g1a2b3c4d5.rocm722", "rocm"),
    ],
)
def test_the_version_is_read_from_among_log_lines(folder, version, platform):
    write_command(folder, f"echo 'INFO 01-02 08:12:10 Triton 3.5.0 is disabled'; echo {version}")
    assert find_vllm("vllm") == Vllm(("vllm",), version, platform)


def test_a_console_script_is_not_run(folder, monkeypatch):
    write_command(folder, "from vllm.entrypoints.cli.main import main\n1 / 0", sys.executable)
    write_metadata(folder / "site", vllm="0.33.0", torch="2.13.0+rocm7.2")
    write_metadata(folder, vllm="0.30.0")
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"))
    assert find_vllm("vllm") == Vllm(("vllm",), "0.33.0", "rocm")


def test_a_python_wrapper_that_changes_the_path_is_asked_for_its_version(folder, monkeypatch):
    body = "import sys\nsys.path.insert(0, 'newer')\nprint('0.36.0+cpu')  # as vllm.entrypoints would"
    write_command(folder, body, sys.executable)
    write_metadata(folder / "site", vllm="0.32.0+cpu", torch="2.13.0+cpu")
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"))
    assert find_vllm("vllm").version == "0.36.0+cpu"


@pytest.mark.parametrize(("backend", "found"), [("cpu", True), ("nvidia", False)])
def test_a_cpu_build_is_asked_whether_its_triton_runs_there(folder, monkeypatch, backend, found):
    write_command(folder, "from vllm.entrypoints.cli.main import main", sys.executable)
    write_metadata(folder / "site", vllm="0.32.0+cpu", torch="2.13.0+cpu", triton="3.8.0")
    entry_points = folder / "site/triton-3.8.0.dist-info/entry_points.txt"
    entry_points.write_text(f"[triton.backends]\n{backend} = triton.backends.{backend}\n")
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"))
    assert find_vllm("vllm").triton_on_cpu is found


def test_a_console_script_without_its_package_is_reported_broken(folder):
    write_command(folder, "from vllm.entrypoints.cli.main import main", f"{sys.executable} -IS")
    with pytest.raises(InputError, match="No module named 'vllm'"):
        find_vllm("vllm")


def test_paths_are_made_absolute_without_following_links(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    script = write_command(folder, "print('0.32.0')", sys.executable, "my tools/run.py")
    (folder / "python").symlink_to(sys.executable)
    assert find_vllm("./python 'my tools/run.py'").command == (str(folder / "python"), str(script))
    assert find_vllm("my tools/run.py").command == (str(script),)
    assert find_vllm("~/'my tools'/run.py").command == (str(script),)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("echo 0.23.0", "0.23.0 is too old: spectune needs 0.24"),
        ("echo 0.9.2", "too old"),
        ("echo 'Python 3.12.3'", "printed no version"),
        ("echo 0.32.0; echo 'ImportError: libamdhip64.so' >&2; exit 1", "ImportError: libamdhip64.so"),
    ],
)
def test_an_old_or_broken_vllm_is_refused_with_the_cause(folder, body, message):
    write_command(folder, body)
    with pytest.raises(InputError, match=message):
        find_vllm("vllm")


def test_a_moved_environment_is_reported(folder):
    write_command(folder, "from vllm.entrypoints.cli.main import main", "/gone/bin/python")
    with pytest.raises(InputError, match="interpreter on its first line does not exist"):
        find_vllm("vllm")


def test_a_command_that_hangs_is_given_up(folder, monkeypatch):
    monkeypatch.setattr(vllm_command, "_VERSION_TIMEOUT_S", 0.1)
    write_command(folder, "import time; time.sleep(60)", sys.executable)
    with pytest.raises(InputError, match="no answer in"):
        find_vllm("vllm")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("vllm", "`vllm` is not on PATH"),
        ("env/bin/vllm", "env/bin/vllm does not exist"),
        ("./", "is not an executable file"),
        (" ", "is empty"),
        ("'vllm", "No closing quotation"),
        ("HF_TOKEN=secret vllm", "Export HF_TOKEN before"),
        ("vllm serve Qwen/Qwen3-8B", "only the words before `serve`"),
        ("sudo vllm", "cannot go through sudo"),
    ],
)
def test_a_wrong_command_is_refused_with_the_next_step(folder, command, message):
    with pytest.raises(InputError, match=message):
        find_vllm(command)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            "docker run vllm/vllm-openai-rocm:v0.32.0",
            ["docker build --build-arg VLLM_IMAGE=vllm/vllm-openai-rocm:v0.32.0 ", "--device /dev/kfd"],
        ),
        ("sudo -E /usr/bin/docker run --gpus all mine", ["sudo docker run", "--gpus all", "YOUR_VLLM_IMAGE"]),
        ("podman run --device nvidia.com/gpu=0 docker.io/vllm/vllm-openai", ["nvidia.com/gpu=all"]),
        ("docker exec server vllm serve", ["spectune optimize"]),
        ("docker run" + " -v a:b" * 100, ["spectune optimize"]),
    ],
)
def test_a_container_is_refused_with_the_commands_that_work(folder, command, expected):
    with pytest.raises(InputError, match="Run spectune inside the container") as refusal:
        find_vllm(f"{command} -e HF_TOKEN=secret")
    assert [part for part in expected if part not in str(refusal.value)] == []
    assert "secret" not in str(refusal.value)


@pytest.mark.vllm
def test_real_vllm_gives_the_same_version_both_ways():
    script = Path(__file__).parents[2] / ".venv-vllm/bin/vllm"
    assert os.access(script, os.X_OK), "Run `make test-vllm`."
    from_metadata, printed = find_vllm(str(script)), find_vllm(f"env {script}")
    assert (from_metadata.version, from_metadata.platform) == (printed.version, "cpu")
