"""From a proposed entry to a drafter that can launch, or to the reason that it cannot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from spectune.search_spaces import built_in, catalog, checks, drafts, token_budget
from spectune.search_spaces.checkpoint import Checkpoint, open_checkpoint
from spectune.search_spaces.configs import Config, layer_count
from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.entry import Entry
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.methods import METHODS, fallbacks_for, variants_for
from spectune.search_spaces.options import option_faults
from spectune.search_spaces.runner import Speculation
from spectune.search_spaces.runtime import Runtime
from spectune.search_spaces.space import Skipped
from spectune.search_spaces.target import Target


@dataclass(frozen=True)
class Vetting:
    """Has both a drafter and a reason when only some of the listed lengths are legal."""

    method: str
    drafter: Drafter | None = None
    skipped: Skipped | None = None
    checkpoint: Checkpoint | None = None
    note: str | None = None


def vet(entry: Entry, target: Target, runtime: Runtime, pairings: Sequence[Entry]) -> Vetting:
    method, checkpoint = entry.method or "unknown", None
    try:
        if entry.method:  # No need to ask the Hub about what cannot run here.
            _raise_first(_runtime_faults(Speculation(method, runtime.overlaid(entry.server_args, entry.env))))
        if entry.draft:
            checkpoint = open_checkpoint(entry.draft, entry.revision)
            config: Config = checkpoint.read_config()
            method = _method_of(entry, config)
            if method not in METHODS:
                raise SpaceError(drafts.not_searched(method, runtime))
            entry = replace(entry, draft=checkpoint.name, revision=checkpoint.revision)
        else:
            config = _draft_in_subfolder(entry, target)
        entry = _with_settings(entry, method, config, pairings)
        speculation = Speculation(
            method, runtime.overlaid(entry.server_args, entry.env), entry.options, config
        )
        _raise_first(_faults(entry, speculation, target, checkpoint))
    except SpaceError as error:
        return Vetting(
            method if method in METHODS else "unknown", skipped=Skipped(method, entry.draft, str(error))
        )

    lengths = METHODS[method].lengths(speculation)
    wanted = sorted(set(entry.lengths or lengths.searched))
    legal = tuple(length for length in wanted if length in lengths.legal)
    illegal = ", ".join(str(length) for length in wanted if length not in legal)
    skipped = Skipped(method, entry.draft, f"K={illegal} is not legal: {lengths.rule}") if illegal else None
    if not legal:
        return Vetting(method, None, skipped, checkpoint)
    drafter, note = _with_room(_drafter(entry, speculation, legal, target), speculation)
    if not entry.lengths:
        drafter = _with_spare(drafter, speculation, lengths.spare)
    return Vetting(method, drafter, skipped, checkpoint, note)


def _raise_first(faults: Iterator[str | None]) -> None:
    if fault := next(filter(None, faults), None):
        raise SpaceError(fault)


def _method_of(entry: Entry, config: Config) -> str:
    detected = drafts.draft_method(entry.draft or "", config)
    if entry.method in (None, detected) or detected not in METHODS:
        return detected
    # An early EAGLE head cannot be told from a very small model, and the catalog knows its own drafts.
    is_small = detected == "draft_model" and (layer_count(config) or 1) <= 4
    if not entry.named or is_small or drafts.loads_as_mtp(config):
        return entry.method or detected
    raise SpaceError(f"its config is that of a {detected} draft; set method: {detected}, or leave it out")


def _draft_in_subfolder(entry: Entry, target: Target) -> Config:
    if target.checkpoint is None:
        return {}
    usual = built_in.dspark_subfolder(target.checkpoint, target.config) if entry.method == "dspark" else None
    subfolder = entry.options.get("subfolder", usual)
    return target.checkpoint.read_config(subfolder) if subfolder else {}


def _with_settings(entry: Entry, method: str, config: Config, pairings: Sequence[Entry]) -> Entry:
    """Lays the entry's settings over the catalog's for the pair, and those over the method's."""
    same = (
        p for p in pairings if (p.method, (p.draft or "").lower()) == (method, (entry.draft or "").lower())
    )
    pairing = next(same, Entry(method))
    in_parallel = method in ("draft_model", "eagle3") and drafts.drafts_in_parallel(config)
    own = {"parallel_drafting": True} if in_parallel else METHODS[method].options
    return replace(
        entry,
        options={**own, **pairing.options, **entry.options},
        server_args={**pairing.server_args, **entry.server_args},
        env={**pairing.env, **entry.env},
        any_target=entry.any_target or pairing.any_target,
    )


def _runtime_faults(speculation: Speculation) -> Iterator[str | None]:
    yield speculation.runtime.lacks(speculation.method, METHODS[speculation.method].releases)
    yield from option_faults(speculation)


def _faults(
    entry: Entry, speculation: Speculation, target: Target, checkpoint: Checkpoint | None
) -> Iterator[str | None]:
    method, config, runtime = speculation.method, speculation.draft, speculation.runtime
    # vLLM reads a checkpoint in Mistral's format from params.json, which names no architecture.
    if config and not (checkpoint and "params.json" in checkpoint.files):
        yield from drafts.loading_faults(method, config, runtime)
    for change in ({}, *(entry.variants or ())):
        yield from _runtime_faults(speculation.with_options(change))
    doubt = METHODS[method].doubt(speculation)
    if config:
        yield from checks.shape_faults(speculation)
        if METHODS[method].is_head and not entry.any_target:
            known = target.revision is not None or catalog.knows(target)
            yield checks.other_target(config, catalog.targets_of(entry.draft or ""), target, known=known)
    elif method == "dspark":
        if not entry.any_target:  # Some DSpark heads leave no sign in the config; the catalog lists those.
            yield built_in.no_built_in_head(method, target.config)
        yield built_in.dspark_release_fault(target.config, runtime)
    elif method == "mtp":
        yield built_in.no_built_in_head(method, target.config)
        doubt = None if entry.named else _mtp_doubt(target, runtime)
    yield drafts.misread_method(method, entry.draft or target.name, runtime)
    if not entry.named:
        yield entry.doubt
        yield doubt and f"{doubt}; pass --method {method} to try it anyway"


def _mtp_doubt(target: Target, runtime: Runtime) -> str | None:
    """Why the model's own MTP head will probably not load."""
    missing = built_in.missing_mtp_weights(target.checkpoint, target.config) if target.checkpoint else None
    return built_in.mtp_release_fault(target.config, runtime) or missing


def _with_room(drafter: Drafter, speculation: Speculation) -> tuple[Drafter, str | None]:
    """The drafter with enough tokens a step, and a note if that took more than it had."""
    budget = token_budget.needed_budget(speculation, drafter.lengths[-1])
    if budget is None:
        return drafter, None
    note = (
        f"{drafter.label} gets --{token_budget.FLAG} {budget}, and the baseline does not: with less, vLLM "
        f"{speculation.runtime.vllm_version} leaves too few tokens a step at K={drafter.lengths[-1]}. "
        "To avoid that, pass a lower --max-num-seqs after --."
    )
    return replace(drafter, server_args={**drafter.server_args, token_budget.FLAG: budget}), note


def _with_spare(drafter: Drafter, speculation: Speculation, spare: Sequence[int]) -> Drafter:
    """Only the lengths that fit the drafter's tokens a step, since more would make it another drafter."""
    launched = replace(speculation, runtime=speculation.runtime.overlaid(drafter.server_args, {}))
    fitting = (length for length in spare if token_budget.needed_budget(launched, length) is None)
    return replace(drafter, spare_lengths=tuple(fitting))


def _drafter(entry: Entry, speculation: Speculation, lengths: tuple[int, ...], target: Target) -> Drafter:
    method, runtime = speculation.method, speculation.runtime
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
        variants=variants_for(speculation) if entry.variants is None else entry.variants,
        fallbacks=fallbacks_for(speculation),
        mtp_modules=max(built_in.mtp_layers(speculation.head), 1) if method == "mtp" else 0,
    )
