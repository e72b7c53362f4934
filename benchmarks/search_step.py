"""Time one step of the search, on a small study and on one with 500 simulated trials in SQLite.

python benchmarks/search_step.py
"""

import tempfile
import time
from statistics import median

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide.observation import Observation
from spectune.decide.study import Search
from spectune.search_spaces.drafter import Drafter


def observe(candidate: Candidate) -> Observation:
    rates = tuple(0.8 ** (position + 1) for position in range(candidate.length))
    return Observation(candidate, "complete", (1 + sum(rates)) / (1 + 0.1 * len(rates)), acceptance=rates)


def main() -> None:
    print("trials  sampler  resume (s)  ask (s)  tell (s)")
    for measured, lengths in ((3, (3, 7)), (50, range(1, 11))):
        # Unmeasured drafters leave the sampler something to propose.
        drafters = [Drafter("eagle3", f"draft-{n}", tuple(range(1, 16))) for n in range(measured + 3)]
        launched = [BASELINE, *(Candidate(drafter, k) for drafter in drafters[:measured] for k in lengths)]
        with tempfile.TemporaryDirectory() as folder:
            url, history = f"sqlite:///{folder}/study.db", list(map(observe, launched))
            Search(url, "step", drafters, history=history)
            for sampler in ("guided", "grid"):
                start = time.perf_counter()
                search = Search(url, "step", drafters, sampler=sampler, history=history)
                resume, asks, tells = time.perf_counter() - start, [], []
                for _ in range(3):
                    start = time.perf_counter()
                    candidate = search.ask()
                    asked = time.perf_counter()
                    if candidate:
                        search.tell(observe(candidate))
                    asks.append(asked - start)
                    tells.append(time.perf_counter() - asked)
                print(f"{len(launched):6}  {sampler:7}{resume:12.2f}{median(asks):9.3f}{median(tells):10.3f}")


if __name__ == "__main__":
    main()
