"""From a model and the user's choices to the drafters worth a launch."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from spectune.search_spaces import catalog
from spectune.search_spaces.built_in import NO_BUILT_IN_HEAD
from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.entry import Entry
from spectune.search_spaces.finding import Finds, find_drafts
from spectune.search_spaces.methods import METHODS, known_method
from spectune.search_spaces.runtime import Runtime
from spectune.search_spaces.space import Skipped, Space
from spectune.search_spaces.space_file import read_space_file
from spectune.search_spaces.target import Target
from spectune.search_spaces.vetting import Vetting, vet
from spectune.search_spaces.weights import has_weights, lacks_room, missing_files


def build_space(
    target: Target,
    runtime: Runtime,
    *,
    methods: Sequence[str] = (),
    drafts: Sequence[str] = (),
    space_file: Path | None = None,
) -> Space:
    """With no methods, drafts or file, the space holds everything worth trying."""
    asked = list(dict.fromkeys(known_method(name) for names in methods for name in names.split(",")))
    runtime = replace(runtime, model=target.config)
    pairings = catalog.pairings(target, runtime)
    entries = [Entry(None, draft, "--draft", named=True) for draft in drafts]
    finds, expected, allowed = Finds(), asked, asked or list(METHODS)
    if space_file:
        entries = [*read_space_file(space_file), *entries]
    elif drafts:
        entries += _built_in(asked, named=True)
        # Beside --draft, a method that can do without one adds to the space and restricts nothing.
        if all(METHODS[method].draft != "required" for method in asked):
            allowed = list(METHODS)
    else:
        expected = allowed
        if any(METHODS[method].draft != "none" for method in allowed):
            finds = find_drafts(target)
        entries = _first_of_each([*_built_in(allowed, named=bool(asked)), *pairings, *finds.entries])
        entries = [entry for entry in entries if entry.method in (None, *allowed)]

    with ThreadPoolExecutor(max_workers=8) as pool:
        vettings = list(pool.map(lambda entry: vet(entry, target, runtime, pairings), entries))
    space = _gather(list(_restricted(entries, vettings, allowed)), runtime)
    found = {vetting.method for vetting in vettings}
    reason = "the space file does not list it" if space_file else "no draft was found; name one with --draft"
    listed = {entry.draft for entry in entries}
    return replace(
        space,
        skipped=(
            *space.skipped,
            *(Skipped(method, None, reason) for method in expected if method not in found),
        ),
        advice=catalog.amd_advice(target, runtime),
        notes=(*finds.notes, *space.notes),
        suggestions=tuple(name for name in finds.suggestions if name not in listed),
        target=target,
        runtime=runtime,
    )


def _built_in(methods: Sequence[str], *, named: bool) -> list[Entry]:
    return [
        Entry(
            method,
            source="built into the model" if METHODS[method].is_head else "built into vLLM",
            named=named,
        )
        for method in methods
        if METHODS[method].draft != "required"
    ]


def _first_of_each(entries: Sequence[Entry]) -> list[Entry]:
    unique: dict[str | None, Entry] = {}
    for entry in entries:
        unique.setdefault(entry.draft or entry.method, entry)
    return list(unique.values())


def _restricted(
    entries: Sequence[Entry], vettings: Sequence[Vetting], allowed: Collection[str]
) -> Iterator[Vetting]:
    """Applies --method, which for many drafts is possible only once their config is read."""
    for entry, vetting in zip(entries, vettings, strict=True):
        if vetting.method in (*allowed, "unknown"):
            yield vetting
        elif entry.named:
            reason = f"--method does not include {vetting.method}"
            yield Vetting(vetting.method, skipped=Skipped(vetting.method, entry.draft, reason))


def _gather(vettings: Sequence[Vetting], runtime: Runtime) -> Space:
    """Joins repeats, and leaves out the drafts that do not fit on the disk beside those before them."""
    drafters: dict[str, Drafter] = {}
    skipped = [vetting.skipped for vetting in vettings if vetting.skipped]
    # That the model has no built-in head is no news when a separate one is there.
    separate = {vetting.method for vetting in vettings if vetting.checkpoint}
    skipped = [s for s in skipped if not (s.method in separate and s.reason == NO_BUILT_IN_HEAD)]
    notes = []
    downloads: dict[str, int] = {}
    cache_dir = runtime.server_args.get("download-dir")
    for vetting in vettings:
        drafter, checkpoint = vetting.drafter, vetting.checkpoint
        if drafter is None:
            continue
        if checkpoint and runtime.overlaid(drafter.server_args, {}).server_args.get("load-format") != "dummy":
            planned = downloads | {checkpoint.name: sum(missing_files(checkpoint, cache_dir).values())}
            if reason := lacks_room(sum(planned.values()), cache_dir):
                skipped.append(Skipped(drafter.method, drafter.draft, reason))
                continue
            downloads = planned
            if not has_weights(checkpoint):
                notes.append(
                    f"The weights of {checkpoint.name} are not all there; it cannot start without them."
                )
        notes += filter(None, [vetting.note])
        drafters[drafter.key] = _joined(drafters.get(drafter.key, drafter), drafter)
    return Space(
        _told_apart(drafters.values()), tuple(dict.fromkeys(skipped)), notes=tuple(dict.fromkeys(notes))
    )


def _joined(first: Drafter, repeat: Drafter) -> Drafter:
    lengths = sorted({*first.lengths, *repeat.lengths})
    spare = (length for length in first.spare_lengths or repeat.spare_lengths if length > lengths[-1])
    return replace(first, lengths=tuple(lengths), spare_lengths=tuple(spare))


def _told_apart(drafters: Collection[Drafter]) -> tuple[Drafter, ...]:
    """A label leaves out the revision and the server's settings, unless only they differ."""

    def settings(drafter: Drafter) -> list[str]:
        named = {"revision": drafter.revision, **drafter.server_args, **drafter.env}
        return [f"{name}={value}" for name, value in named.items() if value is not None]

    shared: dict[str, set[str]] = {}
    for drafter in drafters:
        shared.setdefault(drafter.label, set(settings(drafter))).intersection_update(settings(drafter))
    return tuple(
        replace(d, distinction=" ".join(word for word in settings(d) if word not in shared[d.label]))
        for d in drafters
    )
