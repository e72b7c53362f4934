"""Finding drafts that the catalog does not pair with a model: by Hub search, and among its siblings."""

import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from spectune.search_spaces import catalog, names
from spectune.search_spaces.entry import Entry
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.target import Target

MAX_SIBLINGS = 2
MAX_SUGGESTIONS = 8


@dataclass(frozen=True)
class Finds:
    entries: tuple[Entry, ...] = ()
    suggestions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def find_drafts(target: Target) -> Finds:
    # The model card of a quantised copy can name any base model, so that owner earns no trust.
    own = [names.publisher(target.name)] if target.revision else []
    publishers = list(dict.fromkeys([*catalog.load("catalog")["publishers"], *own]))
    try:
        found, notes = _search(target, publishers), []
    except SpaceError as error:
        found, notes = [], [f"Hub search is unavailable ({error}); using the catalog and named drafts."]
    launchable = [
        name
        for name in found
        if names.publisher(name) in publishers and any(names.is_named_for(name, t) for t in target.names)
    ]
    others = [name for name in found if names.looks_like_draft(name) and name not in launchable]
    model = names.model_name(target.names[-1])
    published = [name for name in found if names.publisher(name) in own]
    return Finds(
        (
            *(Entry(None, name, "Hub search") for name in launchable),
            *(Entry("draft_model", name, "smaller sibling") for name in _siblings(target, published)),
        ),
        tuple(name for name in others if model in name.lower().replace("_", "-"))[:MAX_SUGGESTIONS],
        tuple(notes),
    )


def _search(target: Target, publishers: Collection[str]) -> list[str]:
    model = names.model_name(target.names[-1])
    # A folder's name may be private, so it is sent only if it is that of a public model.
    if target.revision is None and not catalog.knows(target):
        return []
    from spectune.search_spaces import hub

    found = list(hub.search(model))
    # Publishers respell names (dspark_qwen3_8b), so theirs are listed by the first word.
    word = re.split(r"[-_.]", model)[0]
    with ThreadPoolExecutor() as pool:
        for listed in pool.map(lambda author: hub.search(word, author), publishers):
            found.extend(listed)
    return list(dict.fromkeys(found))


def _siblings(target: Target, published: Collection[str]) -> list[str]:
    """The smallest models of the target's family, of at most half its size."""
    own = names.family_and_size(target.names[-1])
    if own is None or "vision_config" in target.config:  # A draft model is given text only.
        return []
    by_size: dict[float, str] = {}
    for name in (*catalog.load("catalog")["small_models"], *published):
        other = names.family_and_size(name)
        unquantised = name.lower().endswith(names.model_name(name))
        if other and other[0] == own[0] and other[1] <= own[1] / 2 and unquantised and _is_dense(name):
            by_size.setdefault(other[1], name)
    return [by_size[size] for size in sorted(by_size)[:MAX_SIBLINGS]]


def _is_dense(name: str) -> bool:
    # A mixture of experts is small only in what it computes, not in the memory that it takes.
    return not re.search(r"\db-a\d", name.lower())
