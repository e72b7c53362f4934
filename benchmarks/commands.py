"""How long the commands that launch no server take, from the shell's point of view.

    python benchmarks/commands.py

Each time is the median of --repeats new processes, after one unmeasured run that compiles the bytecode, as
an install does. `ratio` is the time of `spectune --help` over that of `python -c "import optuna, pandas"`,
so lower is better.

`export` and `report` read made-up results of 7 and of 500 trials. `plan` gets a space of 7 or of 500
candidates, with local checkpoints and the stand-in vLLM, so neither the Hub nor vLLM's own start-up is in
its time. `profile` reads no study, so it gets `starter` and a file of 500 prompts. For the slowest
command, `python -X importtime` then shows how much of its time is imports, and of which packages.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import harness

from tests.output import results
from tests.studies import Study

SPECTUNE = [sys.executable, "-m", "spectune"]


def run(command: list[str], env: dict[str, str]) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return time.perf_counter() - began, done.stderr


def study_commands(study: Study, *, large: bool) -> dict[str, list[str]]:
    drafts, lengths = (50, 10) if large else (1, 7)
    study.set_space(
        *({"draft": study.draft(f"draft-{n}"), "lengths": list(range(1, lengths + 1))} for n in range(drafts))
    )
    folder = study.root / "finished"
    folder.mkdir()
    (folder / "result.json").write_text((results.large() if large else results.won()).model_dump_json())
    prompts = study.write_prompts({"prompt": f"Question {n}. " * 50} for n in range(500))
    return {
        "plan": study.command(verb="plan"),
        "profile": [*SPECTUNE, "profile", prompts if large else "starter"],
        "export": [*SPECTUNE, "export", str(folder)],
        "report": [*SPECTUNE, "report", str(folder)],
    }


def explain(command: list[str], env: dict[str, str]) -> dict[str, object]:
    seconds, log = run(command, env | {"PYTHONPROFILEIMPORTTIME": "1"})
    imports: Counter[str] = Counter()
    for microseconds, package in re.findall(r"import time: +(\d+) \| +\d+ \| +(\w+)", log):
        imports[package] += int(microseconds)
    return {
        "import_share": imports.total() / 1e6 / seconds,
        "import_seconds": {package: microseconds / 1e6 for package, microseconds in imports.most_common(5)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as scratch:
        commands = {
            "--help": [*SPECTUNE, "--help"],
            "import optuna, pandas": [sys.executable, "-c", "import optuna, pandas"],
        }
        for size in ("small", "large"):
            study = Study(Path(scratch, size))
            commands |= {f"{n}, {size}": c for n, c in study_commands(study, large=size == "large").items()}
        env = {**study.env, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{scratch}/bytecode"}
        seconds = {}
        for name, command in commands.items():
            seconds[name] = median([run(command, env)[0] for _ in range(1 + repeats)][1:])
            print(f"{name:24}{seconds[name]:6.2f} s", flush=True)
        slowest = max((name for name in seconds if not name.startswith("import")), key=seconds.__getitem__)
        worst = {"command": slowest, **explain(commands[slowest], env)}
    ratio = seconds["--help"] / seconds["import optuna, pandas"]
    print(harness.as_json({"seconds": seconds, "worst": worst, "ratio": ratio}))


if __name__ == "__main__":
    main()
