"""A stand-in for the `vllm` command. scenario.py describes how to direct it.

STAND_IN_SCENARIO=scenario.json python tests/stand_in/vllm.py serve --config F.yaml --port 8000
"""

import os
import sys
from pathlib import Path


def main(arguments: list[str]) -> int:
    # Imported late: the path is set below, and `--version` has no need of aiohttp.
    from tests.stand_in.scenario import Scenario

    path = Path(os.environ["STAND_IN_SCENARIO"]) if os.environ.get("STAND_IN_SCENARIO") else None
    scenario = Scenario.read(path) if path else Scenario()
    if arguments == ["--version"]:
        print(scenario.version)
        return 0
    if arguments[:1] != ["serve"]:
        print("usage: vllm [-h] [-v] {serve} ...", file=sys.stderr)
        return 2

    from tests.stand_in.launch import read_launch
    from tests.stand_in.server import serve

    return serve(read_launch(arguments[1:], scenario, path))


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[2])
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main(sys.argv[1:]))
