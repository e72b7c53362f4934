"""Holds what spectune knows of vLLM to vLLM's own source and recipes, in both directions.

Exits with 1 if they differ anywhere. It runs code from the trees that it is given.
"""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from scripts.vllm_check import (
    check_budget,
    check_catalog,
    check_graphs,
    check_heads,
    check_lengths,
    check_names,
    check_rocm,
    check_runner,
    check_sweep,
)
from scripts.vllm_check.release import Release
from spectune.search_spaces.runtime import NEWEST

_CACHE = Path("build/vllm-releases")
_CHECKS = (
    *(check_names, check_heads, check_lengths, check_runner),
    *(check_budget, check_rocm, check_sweep, check_graphs),
)


def _report(subject: str, findings: Iterable[str]) -> bool:
    distinct = list(dict.fromkeys(findings))
    print(f"{subject}: {len(distinct)} differences", *distinct, sep="\n  ", flush=True)
    return not distinct


def main() -> int:
    parser = argparse.ArgumentParser("python -m scripts.vllm_check", description=__doc__)
    about = f"unpacked source distributions; by default every supported release, kept in {_CACHE}"
    parser.add_argument("trees", nargs="*", type=Path, help=about)
    trees = parser.parse_args().trees
    if not trees:
        from scripts.vllm_check.fetch import fetch_releases

        trees = fetch_releases(_CACHE)
    if not trees or not all((tree / "PKG-INFO").is_file() for tree in trees):
        parser.error("found no source distribution of vLLM, with its PKG-INFO")
    releases = sorted(map(Release, trees), key=lambda release: Version(release.version))
    agreed = [
        _report(f"vLLM {release.version}", (found for module in _CHECKS for found in module.check(release)))
        for release in releases
    ]
    if releases[-1].runtime().release >= NEWEST:  # The catalog follows that release's recipes.
        agreed.append(_report("The catalog", check_catalog.check(releases)))
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
