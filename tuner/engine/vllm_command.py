"""The command that runs vLLM, and which vLLM it is."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from spectune.engine.log_lines import hide_secrets
from spectune.errors import InputError
from spectune.search_spaces.runtime import OLDEST
from spectune.search_spaces.secrets import printed_forms, secrets_in, secrets_in_environment

Platform = Literal["rocm", "cuda", "cpu"]

#: Builds on the way to 0.24, one of which AMD's study ran on, and builds from a checkout without tags.
_DEVELOPMENT_BUILDS = ("0.23.1rc1", "0.1.dev")
#: Importing vLLM from a cold network file system takes minutes.
_VERSION_TIMEOUT_S = 300
_VERSION = re.compile(r"^(\d+)\.(\d+)\.\S+$", re.MULTILINE)
_BUILD_TAGS: dict[Platform, str] = {"rocm": r"rocm", "cuda": r"cu\d", "cpu": r"cpu"}
_CONTAINER_ENGINES = ("docker", "podman", "nerdctl", "docker-compose", "podman-compose")
# The working directory is taken off the path because the console script would not look there.
_READ_METADATA = (
    "import sys; sys.path = [entry for entry in sys.path if entry]; "
    "from importlib.metadata import entry_points, version; print(version('vllm')); "
    "print('triton on cpu:', 'cpu' in entry_points(group='triton.backends').names); print(version('torch'))"
)


@dataclass(frozen=True)
class Vllm:
    #: The words before `serve`, less the variables that they set.
    command: tuple[str, ...]
    #: As `vllm --version` prints it, such as 0.32.0+rocm723.
    version: str
    #: None when the build does not tell.
    platform: Platform | None
    #: Whether its Triton has a CPU backend, which decides the model runner there. None if it is not known.
    triton_on_cpu: bool | None = None


def find_vllm(command: str = "vllm") -> Vllm:
    words = _split(command)
    _refuse_what_cannot_be_stopped(words)
    if "serve" in words[1:]:
        raise InputError(
            "--vllm takes only the words before `serve`. Give the model with --model, "
            "and the server's arguments after `--`."
        )
    words = [_absolute(word) for word in words]
    executable = shutil.which(words[0])
    if executable is None:
        raise InputError(
            f"Cannot find vLLM: {_why_not_executable(words[0])}. Run spectune where vLLM is installed, "
            "such as in vLLM's image (see docs/rocm.md), or give its path with --vllm."
        )
    metadata = _installed_metadata(Path(executable)) if len(words) == 1 else ""
    versions = [found[0] for found in _VERSION.finditer(metadata)] or [_printed_version(words)]
    _refuse_old(versions[0])
    platform = _platform(versions)
    is_known = "triton on cpu" in metadata and platform in ("cpu", None)
    triton_on_cpu = "triton on cpu: True" in metadata if is_known else None
    return Vllm(_without_variables(words)[0], versions[0], platform, triton_on_cpu)


def read_command(command: str) -> tuple[tuple[str, ...], dict[str, str]]:
    """The words of `--vllm`, and apart from them the variables that it sets with `env`."""
    return _without_variables(_split(command))


def _without_variables(words: list[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    kept: list[str] = []
    variables: dict[str, str] = {}
    is_in_env = False
    for word in words:
        name, equals, value = word.partition("=")
        if is_in_env and equals and re.fullmatch(r"[A-Za-z_]\w*", name) and name != "PATH":
            variables[name] = value
            continue
        if is_in_env and re.fullmatch(r"-|-i|-S.*|--ignore-environment|--split-string.*", word):
            raise InputError("--vllm cannot use `env -i` or `env -S`. Write `env NAME=VALUE vllm`.")
        is_for_env = bool(equals) or word.startswith("-") or kept[-1:] in (["-u"], ["--unset"], ["-C"])
        if is_in_env and not is_for_env and Path(kept[-1]).name == "env":
            kept.pop()
        is_in_env = Path(word).name == "env" or (is_in_env and is_for_env)
        kept.append(word)
    return tuple(kept), variables


def unset_by(command: Sequence[str]) -> list[str]:
    """The variables that `env -u` takes away."""
    return re.findall(r"(?:^| )(?:-u ?|--unset[= ])(\w+)", " ".join(command))


def _split(command: str) -> list[str]:
    try:
        # The shell has already taken the quotes off a path with spaces.
        words = [command] if shutil.which(command) else shlex.split(command)
    except ValueError as error:
        raise InputError(f"Cannot read --vllm: {error}. Quote it as you would in a shell.") from None
    if not words:
        raise InputError("--vllm is empty. Give the command that runs vLLM, or leave the option out.")
    if assignment := re.match(r"(\w+)=", words[0]):
        raise InputError(f"--vllm does not run in a shell. Export {assignment[1]} before running spectune.")
    return words


def _refuse_what_cannot_be_stopped(words: list[str]) -> None:
    names = [Path(word).name for word in words]
    candidates = names if names[0] in ("sudo", "env") else names[:1]
    if engine := next((name for name in candidates if name in _CONTAINER_ENGINES), None):
        raise InputError(
            f"--vllm cannot go through {engine}: the container would outlive spectune and hold the GPUs. "
            "Run spectune inside the container. From spectune's source folder:\n\n"
            + _container_commands(engine.removesuffix("-compose"), words)
        )
    if names[0] == "sudo":
        raise InputError(
            "--vllm cannot go through sudo: spectune could not stop the server. "
            "Run spectune as the user who runs vLLM."
        )


def _container_commands(engine: str, words: list[str]) -> str:
    """Of the user's words only the image is repeated, since the others may hold secrets."""
    images = (word for word in words if re.fullmatch(r"([\w.:-]+/)*(vllm|rocm)/vllm[\w.:@-]*", word))
    image = next(images, "YOUR_VLLM_IMAGE")
    is_nvidia = any(word.startswith("--gpus") or "nvidia" in word for word in words)
    if not is_nvidia:
        devices = "--device /dev/kfd --device /dev/dri --group-add video --security-opt seccomp=unconfined"
    else:
        devices = "--device nvidia.com/gpu=all" if engine == "podman" else "--gpus all"
    engine = f"sudo {engine}" if Path(words[0]).name == "sudo" else engine
    return (
        f"  {engine} build --build-arg VLLM_IMAGE={image} -t spectune .\n"
        f"  {engine} run --rm -it --init --ipc=host \\\n"
        f"    {devices} \\\n"
        '    -v ~/.cache/huggingface:/root/.cache/huggingface -v "$PWD":/work -e HF_TOKEN \\\n'
        "    spectune optimize --model MODEL"
    )


def _absolute(word: str) -> str:
    """Links are not followed, because a virtual environment's Python is one."""
    if "/" in word or word.endswith(".py"):
        with suppress(OSError, RuntimeError):
            if (path := Path(word).expanduser()).exists():
                return str(path.absolute())
    return word


def _why_not_executable(word: str) -> str:
    if "/" not in word:
        return f"`{word}` is not on PATH"
    return f"{word} is not an executable file" if Path(word).exists() else f"{word} does not exist"


def _installed_metadata(executable: Path) -> str:
    """What is installed beside the command, where that is a console script. This avoids importing vLLM."""
    with suppress(OSError, subprocess.TimeoutExpired), executable.open(errors="replace") as script:
        shebang, _, source = script.read(4096).partition("\n")
        # A script that changes the path may run another vLLM than the one installed beside its Python.
        is_plain = "vllm.entrypoints" in source and not re.search(r"PYTHONPATH|sys\.path", source)
        if re.match(r"#!.*python", shebang) and is_plain:
            return _run([*shebang[2:].split(), "-c", _READ_METADATA]).stdout
    return ""


def _printed_version(words: list[str]) -> str:
    try:
        done = _run([*words, "--version"])
    except subprocess.TimeoutExpired:
        cause = f"no answer in {_VERSION_TIMEOUT_S} s"
    except FileNotFoundError:
        cause = "the interpreter on its first line does not exist"
    except OSError as error:
        cause = str(error)
    else:
        # Log lines may come before the version.
        if done.returncode == 0 and (found := list(_VERSION.finditer(done.stdout))):
            return found[-1][0]
        secrets = secrets_in_environment({**os.environ, **_without_variables(words)[1]})
        secrets += printed_forms(secrets_in("", shlex.join(words)))
        output = hide_secrets(done.stderr.strip() or done.stdout.strip(), secrets)
        last_line = output.rpartition("\n")[2][:300]
        cause = last_line if done.returncode and last_line else "it printed no version of vLLM"
    raise InputError(
        f"vLLM does not work: `{words[0]}{' ...' * (len(words) > 1)} --version` failed: {cause.rstrip('.')}. "
        "Repair that installation, or name another with --vllm."
    )


def _run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_VERSION_TIMEOUT_S,
        check=False,
    )


def _refuse_old(version: str) -> None:
    release = tuple(int(part) for part in version.split(".")[:2])
    if release < OLDEST and not version.startswith(_DEVELOPMENT_BUILDS):
        raise InputError(
            f"vLLM {version} is too old: spectune needs {OLDEST[0]}.{OLDEST[1]} or newer. "
            "Upgrade it, or name a newer one with --vllm."
        )


def _platform(versions: list[str]) -> Platform | None:
    for version in versions:
        for platform, tag in _BUILD_TAGS.items():
            if re.search(rf"[+.]{tag}", version):
                return platform
    return None
