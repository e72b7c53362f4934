"""Whether the output check passes healthy drafters on real vLLM, and its share of a trial's time.

    python benchmarks/healthy_launches.py

For each build and temperature, `spectune optimize` launches every drafter once, and is stopped when its
confirmation begins. It needs `make vllm-builds`, and fails unless every launch passes.
"""

import argparse
import json
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests.real_vllm import (
    BUILDS,
    DRAFTS,
    SERVER_ARGS,
    TARGET,
    TRAINING_PROMPTS,
    real_study,
    stored_measurements,
)

DRAFTERS = (
    {"method": "ngram", "lengths": [4]},
    {"draft": "HuggingFaceTB/SmolLM2-135M", "lengths": [2]},
    {"draft": str(DRAFTS / "eagle3"), "lengths": [3]},
    {"draft": str(DRAFTS / "dflash"), "lengths": [3]},
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--builds", nargs="+", choices=BUILDS, default=BUILDS)
    parser.add_argument("--temperatures", nargs="+", type=float, default=[0, 0.6, 1])
    options = parser.parse_args()
    rows = []
    for build, temperature in product(options.builds, options.temperatures):
        with tempfile.TemporaryDirectory() as folder:
            study = real_study(Path(folder))
            study.set_space(*DRAFTERS)
            traffic = ["--profile", TRAINING_PROMPTS, "--temperature", temperature, "--max-tokens", 32]
            server = ["--vllm", BUILDS[build], "--model", TARGET, "--", *SERVER_ARGS]
            result, measurements = (
                study.search("--sampler", "grid", *traffic, *server),
                stored_measurements(study),
            )
        for trial in result.trials[1:]:
            measurement = measurements[trial.number]
            seconds = measurement.seconds.get("check", 0)
            rows.append({"check": trial.output_check, "share": seconds / measurement.duration_s})
            name = f"{build} {trial.speculative_config['method']:12} at {temperature:<4}"
            times = f"{seconds:.1f} s of {measurement.duration_s:.0f}"
            print(name, trial.output_check, times, trial.reason if trial.cause else "", flush=True)
    passed = sum(row["check"] == "passed" for row in rows)
    shares = sorted(round(row["share"], 3) for row in rows)
    print(
        json.dumps(
            {"launches": len(rows), "passed": passed, "share": [shares[0], median(shares), shares[-1]]}
        )
    )
    sys.exit(passed < len(rows))


if __name__ == "__main__":
    main()
