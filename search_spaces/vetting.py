"""From a proposed entry to a drafter that can launch, or to the reason that it cannot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from spectune.search_spaces import catalog, checks
from spectune.search_spaces.candidate import Drafter
from spectune.search_spaces.checkpoint import Checkpoint, open_checkpoint
from spectune.search_spaces.configs import Config, draft_method, layer_count
from spectune.search_spaces.entry import Entry
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.methods import METHODS, fallbacks_for, variants_for
from spectune.search_spaces.runtime import Runtime
from spectune.search_spaces.space import Skipped
from spectune.search_spaces.target import Target


@dataclass(frozen=True)
class Verdict:
    """Has both a drafter and a reason when only some of the listed lengths are legal."""

    method: str
    drafter: Drafter | None = None
    skipped: Skipped | None = None
    checkpoint: Checkpoint | None = None


def vet(entry: Entry, target: Target, runtime: Runtime, pairings: Sequence[Entry]) -> Verdict:
    method, checkpoint, config = entry.method or "unknown", None, target.config
    try:
        if entry.method:  # No need to ask the Hub about what cannot run here.
            _raise_first(checks.runtime_faults(method, entry.options, runtime))
        if entry.draft:
            checkpoint = open_checkpoint(entry.draft, entry.revision)
            config = checkpoint.read_config()
            method = _method_of(entry, config)
            entry = replace(entry, draft=checkpoint.name, revision=checkpoint.revision)
        elif target.checkpoint and (subfolder := entry.options.get("subfolder")):
            config = target.checkpoint.read_config(subfolder)
        entry = _with_settings(entry, method, pairings)
        _raise_first(_faults(entry, method, config, target, runtime))
    except SpaceError as error:
        return Verdict(method, skipped=Skipped(method, entry.draft, str(error)))

    lengths = METHODS[method].lengths(config)
    wanted = sorted(set(entry.lengths or lengths.searched))
    legal = tuple(length for length in wanted if length in lengths.legal)
    illegal = ", ".join(str(length) for length in wanted if length not in legal)
    return Verdict(
        method,
        _drafter(entry, method, legal, config, target, runtime) if legal else None,
        Skipped(method, entry.draft, f"K={illegal} is not legal: {lengths.rule}") if illegal else None,
        checkpoint,
    )


def _raise_first(faults: Iterator[str | None]) -> None:
    if fault := next(filter(None, faults), None):
        raise SpaceError(fault)


def _method_of(entry: Entry, config: Config) -> str:
    detected = draft_method(entry.draft or "", config)
    if entry.method in (None, detected):
        return detected
    # An early EAGLE head cannot be told from a very small model, and the catalog knows its own drafts.
    if not entry.named or (detected == "draft_model" and (layer_count(config) or 1) <= 4):
        return entry.method or detected
    raise SpaceError(f"its config is that of a {detected} draft; set method: {detected}, or leave it out")


def _with_settings(entry: Entry, method: str, pairings: Sequence[Entry]) -> Entry:
    """Lays the entry's settings over the catalog's for the pair, and those over the method's."""
    same = (
        p for p in pairings if (p.method, (p.draft or "").lower()) == (method, (entry.draft or "").lower())
    )
    pairing = next(same, Entry(method))
    return replace(
        entry,
        options={**METHODS[method].options, **pairing.options, **entry.options},
        server_args={**pairing.server_args, **entry.server_args},
        env={**pairing.env, **entry.env},
        any_target=entry.any_target or pairing.any_target,
    )


def _faults(
    entry: Entry, method: str, config: Config, target: Target, runtime: Runtime
) -> Iterator[str | None]:
    runtime = runtime.overlaid(entry.server_args, entry.env)
    for change in ({}, *(entry.variants or ())):
        yield from checks.runtime_faults(method, {**entry.options, **change}, runtime)
    doubt = METHODS[method].doubt(runtime)
    if entry.draft or "subfolder" in entry.options:
        yield from checks.draft_faults(method, config, target.config, runtime)
        if not METHODS[method].is_head:
            yield checks.uneven_split(config, entry.options, runtime)
        elif not entry.any_target:
            known = target.revision is not None or catalog.knows(target)
            yield checks.other_target(config, catalog.targets_of(entry.draft or ""), target, known=known)
    elif METHODS[method].draft != "none":
        # Some DSpark heads leave no sign in the config; the catalog lists those.
        if not (method == "dspark" and entry.any_target):
            yield checks.no_built_in_head(method, config)
        if method == "mtp" and not entry.named:
            doubt = checks.native_mtp_doubt(target, runtime)
    if doubt and not entry.named:
        yield f"{doubt}; pass --method {method} to try it anyway"


def _drafter(
    entry: Entry, method: str, lengths: tuple[int, ...], config: Config, target: Target, runtime: Runtime
) -> Drafter:
    runtime = runtime.overlaid(entry.server_args, entry.env)
    # vLLM loads a built-in head from the main branch, whichever revision the target is at.
    follows_target = not entry.draft and METHODS[method].is_head and "revision" in runtime.server_args
    return Drafter(
        method=method,
        draft=entry.draft,
        lengths=lengths,
        revision=target.revision if follows_target else entry.revision,
        options=entry.options,
        server_args=entry.server_args,
        env=entry.env,
        source=entry.source,
        variants=variants_for(method, entry.options, runtime) if entry.variants is None else entry.variants,
        fallbacks=fallbacks_for(method, entry.options, config, runtime),
    )
