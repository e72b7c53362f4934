"""catalog.yaml and amd_recipes.yaml against the recipes, the docs and the tests that they credit."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from scripts.vllm_check import recipes
from scripts.vllm_check.probes import disagreement
from scripts.vllm_check.release import Release
from spectune.search_spaces import catalog
from spectune.search_spaces.methods import METHODS
from spectune.search_spaces.names import model_name
from spectune.search_spaces.target import Target

#: What a draft needs in order to run. The rest of a recipe's options are choices that the search makes.
_NEEDS = ("attention_backend", "moe_backend")
#: Variants that a recipe's drafts are not given to: their names are those of other models.
_OTHER_MODELS = ("nvidia/Gemma-4-26B-A4B-NVFP4", "Qwen/Qwen3-235B-A22B-FP8")
#: It has the settings that AMD's study needed for the model's other block drafters.
_AS_IN_THE_STUDY = ("RedHatAI/gemma-4-31B-it-speculator.dflash",)


def check(releases: Sequence[Release]) -> Iterator[str]:
    """The newest release decides on settings, and any of them can vouch for a pairing."""
    newest = releases[-1]
    yield from _pairings_are_listed(newest)
    yield from _pairings_have_their_source(releases)
    yield from _amd_advice(newest)


def _target(name: str) -> Target:
    return Target(name, None, "", {})


def _pairings(release: Release) -> Iterator[recipes.Pairing]:
    return (pairing for recipe in recipes.read_recipes(release) for pairing in recipes.pairings(recipe))


def _pairings_are_listed(release: Release) -> Iterator[str]:
    by_launch: dict[tuple[str, str, str | None, str | None], recipes.Pairing] = {}
    for pairing in _pairings(release):  # A later mode with the same draft is a special case of the first.
        by_launch.setdefault((pairing.target, pairing.method, pairing.draft, pairing.gpu), pairing)
    for (target, method, draft, gpu), pairing in by_launch.items():
        needs = {key: value for key, value in pairing.own_options.items() if key in _NEEDS}
        if method not in METHODS or target in _OTHER_MODELS:
            continue
        if method == "mtp" and not draft and not needs:
            continue  # A model's own MTP head is found in its config.
        runtime = release.runtime(platform="rocm" if gpu else "cuda", architecture=gpu)
        entries = catalog.pairings(_target(target), runtime)
        entry = next((e for e in entries if (e.method, e.draft) == (method, draft)), None)
        what = f"{method} {draft or '(built in)'} for {target}"
        if entry is None:
            yield f"{what} is in a recipe and not in the catalog"
            continue
        if needs or not ("AMD study" in entry.source or draft in _AS_IN_THE_STUDY):
            listed = {key: value for key, value in entry.options.items() if key in _NEEDS}
            yield from disagreement(f"{what} on {gpu}", listed, needs)
        yield from disagreement(f"{what} is supported on {gpu}", entry.doubt is None, pairing.is_supported)
    for recipe in recipes.read_recipes(release):
        for draft in sorted(recipes.drafts_in_guide(recipe)):
            if not catalog.targets_of(draft):
                yield f"{draft} is in the guide to {recipe['model']['model_id']} and not in the catalog"


def _pairings_have_their_source(releases: Sequence[Release]) -> Iterator[str]:
    in_recipes = {
        (model_name(p.target), p.method, p.draft) for release in releases for p in _pairings(release)
    }
    in_guides = {
        (model_name(target), draft)
        for release in releases
        for recipe in recipes.read_recipes(release)
        for target, draft in product(recipes.repositories(recipe), recipes.drafts_in_guide(recipe))
    }
    texts = {"vLLM docs": "docs/**/*.md", "vLLM tests": "tests/**/*.py"}
    for target, listed in catalog.load("catalog")["targets"].items():
        for pairing in listed:
            source, method, draft = pairing["source"], pairing["method"], pairing.get("draft")
            if source in texts:
                paths = (path for release in reversed(releases) for path in release.tree.glob(texts[source]))
                is_there = any((draft or target) in path.read_text() for path in paths)
            else:
                is_there = (model_name(target), method, draft) in in_recipes or (
                    model_name(target),
                    draft,
                ) in in_guides
            if not is_there and source != "AMD study":
                yield f"{method} {draft or '(built in)'} for {target} is not in its source, {source}"


def _amd_advice(release: Release) -> Iterator[str]:
    repositories: set[str] = set()
    for recipe in recipes.read_recipes(release):
        repositories |= recipes.repositories(recipe)
        for repository, gpu, settings in recipes.amd_settings(recipe):
            advice = "".join(catalog.amd_advice(_target(repository), release.runtime(architecture=gpu)))
            advised = dict(re.findall(r"(VLLM_\w+|attention-backend)[= ](\w+)", advice))
            yield from disagreement(f"advice for {repository} on {gpu}", advised, settings)
    for repository in sorted(catalog.load("amd_recipes").keys() - repositories):
        yield f"amd_recipes.yaml has {repository}, which no recipe has"
