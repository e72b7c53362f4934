import pytest

from spectune.planning.deployment import read_deployment
from spectune.planning.wrapper import script_settings


@pytest.fixture
def settings(tmp_path):
    def settings(code):
        (tmp_path / "wrap.sh").write_text(f"#!/bin/sh\n{code}\n")
        return script_settings(["sh", str(tmp_path / "wrap.sh")])

    return settings


@pytest.mark.parametrize(
    "code",
    [
        'exec /path/vllm "$@"',
        'set -euo pipefail\n. /venv/bin/activate  # It\'s ours.\npython -m vllm.entrypoints.cli.main "${@}"',
        '[ "$1" = serve ] && echo "$A" >> "$LOG"\nexec $PROGRAM "$@"',
        'exec "$(dirname "$0")/vllm" "$@"',
        "'''exec' /long/python \"$0\" \"$@\"\n' '''\nimport sys",
    ],
)
def test_a_script_that_only_starts_vllm_has_no_settings(settings, code):
    assert settings(code) == []


@pytest.mark.parametrize(
    "code",
    [
        'export HSA_X=NUMBER\nexec vllm "${@}"',
        "KNOB=NUMBER vllm $*",
        'shift\nexec vllm serve --max-num-seqs NUMBER "$@"',
        'exec vllm "$@" \\\n  --max-num-seqs NUMBER',
        'exec numactl -N NUMBER vllm "$@"',
        'echo "a # b"; [ $# = 0 ] || export KNOB=NUMBER; exec vllm "$@"',
        'echo NUMBER > knob\nexec vllm "$@"',
    ],
)
def test_whatever_else_it_does_counts(settings, code):
    assert [] != settings(code.replace("NUMBER", "1")) != settings(code.replace("NUMBER", "2"))


@pytest.mark.parametrize(
    "code",
    [
        '. FOLDER/env.sh\nexec vllm "$@"',
        'source "$(dirname "$0")/env.sh"\nexec vllm "$@"',
        'HERE="$(cd "$(dirname "$0")" && pwd)"\nif true; then . "$HERE/env.sh"; fi\nexec vllm "$@"',
        'FILE=${NOT_SET:-FOLDER/env.sh}\n. "${FILE}"\nexec vllm "$@"',
        'exec sh FOLDER/inner.sh "$@"',
    ],
)
def test_a_sourced_file_counts_but_for_its_comments_and_secrets(settings, tmp_path, code):
    (tmp_path / "inner.sh").write_text(f'. {tmp_path}/env.sh\nexec vllm "$@"')

    def with_file(queues, word):
        text = f"# {word}\nexport GPU_MAX_HW_QUEUES={queues}  # {word}\nMY_TOKEN={word}\n. {tmp_path}/env.sh"
        (tmp_path / "env.sh").write_text(text)
        return settings(code.replace("FOLDER", str(tmp_path)))

    assert with_file(1, "hush-1") == with_file(1, "hush-2") != with_file(8, "hush-2")
    assert "hush-2" in read_deployment("m", [], f"sh {tmp_path}/wrap.sh").secret_values
