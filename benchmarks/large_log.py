"""Time and peak memory of sampling a large log, and how evenly the sample covers it.

    python benchmarks/large_log.py --shape chat --megabytes 250 1000

The logs are made up, and written to a temporary folder. Each is read in a process of its own.
"""

import argparse
import json
import multiprocessing
import random
import re
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path
from typing import Any

from spectune.profiles.loading import load_profile

#: Characters a message, turns a conversation, conversations going on at once, and tools a request.
SHAPES = {
    "short": (150, 1, 1, 0),
    "chat": (600, 3, 50, 0),
    "agent": (4000, 20, 50, 0),
    "tools": (600, 3, 50, 40),
}


def log_lines(shape: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Requests as a gateway logs them, each with the number of its conversation."""
    characters, turns, at_once, tool_count = SHAPES[shape]
    schema = {"properties": {f"field_{n}": {"type": "string", "description": "A value"} for n in range(8)}}
    tools = [
        {"type": "function", "function": {"name": f"f{n}", "parameters": schema}} for n in range(tool_count)
    ]
    params = {"temperature": 0.7, "max_tokens": 256} | ({"tools": tools} if tools else {})
    rng = random.Random(0)
    for first in count(0, at_once):
        histories: dict[int, list[dict[str, str]]] = {number: [] for number in range(first, first + at_once)}
        for _ in range(turns):
            for number, history in histories.items():
                history.append(
                    {"role": "user", "content": f"#{number} {rng.randbytes(characters // 2).hex()}"}
                )
                yield number, {"messages": history, **params}
                history.append({"role": "assistant", "content": rng.randbytes(characters // 2).hex()})


def write_log(path: Path, shape: str, megabytes: int) -> tuple[int, int]:
    """The numbers of lines and of conversations written."""
    size = lines = conversations = 0
    with path.open("w") as file:
        for number, request in log_lines(shape):
            size += file.write(json.dumps(request) + "\n")
            lines, conversations = lines + 1, max(conversations, number + 1)
            if size >= megabytes * 10**6:
                break
    return lines, conversations


def read_log(path: Path) -> tuple[float, float, float, list[int]]:
    """Wall and CPU seconds, peak megabytes, and the numbers of the sampled conversations."""
    wall, cpu = time.perf_counter(), time.process_time()
    profile = load_profile(str(path))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    openings = (turns[0].messages[0]["content"] for turns in profile.conversations)
    return wall, cpu, peak / 10**6, [int(re.findall(r"#(\d+)", text)[0]) for text in openings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shape", choices=SHAPES, default="chat")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[250, 1000])
    options = parser.parse_args()
    for megabytes in options.megabytes:
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
        ):
            path = Path(folder) / "log.jsonl"
            lines, conversations = write_log(path, options.shape, megabytes)
            wall, cpu, peak, sampled = process.submit(read_log, path).result()
        quarters = Counter(4 * number // conversations for number in sampled)
        print(
            f"{options.shape}: {megabytes} MB, {lines:,} lines: {wall:.1f} s ({cpu:.1f} s of CPU), "
            f"peak {peak:.0f} MB; {len(sampled):,} of {conversations:,} conversations, "
            f"by quarter of the file {[quarters[quarter] for quarter in range(4)]}"
        )


if __name__ == "__main__":
    main()
