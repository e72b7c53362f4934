"""The source distributions of the supported releases, from the package index."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from unearth import PackageFinder

from spectune.search_spaces.runtime import NEWEST, OLDEST

_READ = ("PKG-INFO", "vllm", "recipes", "docs", "tests")


def fetch_releases(cache: Path) -> list[Path]:
    """Their trees. A release is downloaded only if the cache does not hold it."""
    # pip would build a source distribution in order to download it, and that needs torch.
    finder = PackageFinder(no_binary=["vllm"], ignore_compatibility=True)
    supported = f"vllm>={OLDEST[0]}.{OLDEST[1]},<{NEWEST[0]}.{NEWEST[1] + 1}"
    cache.mkdir(parents=True, exist_ok=True)
    trees = []
    for package in finder.find_matches(supported, allow_prereleases=False):
        trees.append(cache / f"vllm-{package.version}")
        if not trees[-1].exists():
            print(f"Downloading vLLM {package.version}", flush=True)
            with TemporaryDirectory(dir=cache) as scratch:
                whole, kept = (
                    finder.download_and_unpack(package.link, Path(scratch, "whole")),
                    Path(scratch, "kept"),
                )
                for part in (part for part in _READ if (whole / part).exists()):
                    (kept / part).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(whole / part, kept / part)
                kept.rename(trees[-1])  # Last, so that an interrupted download leaves no half of a tree.
    return trees
