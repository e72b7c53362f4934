"""From a built-in name, a profile YAML or a prompt file to the traffic that a study sends."""

import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spectune.profiles.conversations import ConversationIndex
from spectune.profiles.notes import Notes
from spectune.profiles.params import DEFAULT_MAX_TOKENS, read_params
from spectune.profiles.profile import Conversation, LatencyLimit, Load, Profile, ProfileError, Request
from spectune.profiles.records import read_prompt_file
from spectune.profiles.sampling import FIRST_REQUESTS, MAX_CONVERSATIONS, Selection, mix, sample_records
from spectune.profiles.spec import BUILTIN_FOLDER, Source, Spec, builtin_paths, read_spec, suggestion
from spectune.profiles.units import check_loads

_YAML_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Reading:
    """A profile, and what was seen in its files on the way. See `Selection` for the last two."""

    profile: Profile
    first_requests: list[Request]
    counts: Counter[str]


def load_profile(
    source: str,
    *,
    loads: Sequence[Load] = (),
    limits: Sequence[LatencyLimit] = (),
    temperature: float | None = None,
    max_tokens: int | None = None,
) -> Profile:
    """The keyword arguments beat the YAML and each request's own values."""
    overrides = read_params({"temperature": temperature, "max_tokens": max_tokens})
    levels = check_loads(loads)
    profile = read_profile(source, overrides).profile
    return replace(profile, loads=levels or profile.loads, limits=tuple(limits) or profile.limits)


def read_profile(source: str, overrides: Mapping[str, Any]) -> Reading:
    name, spec, folder = _find_spec(source)
    paths = [_locate(entry, folder) for entry in spec.sources]
    weights = [entry.weight for entry in spec.sources]
    groups: list[list[Conversation]] = []
    first: list[Request] = []
    counts: Counter[str] = Counter()
    notes: list[str] = []
    with closing(ConversationIndex()) as index:
        for entry, path in zip(spec.sources, paths, strict=True):
            sample, file_notes = _sample_file(path, index, entry.weight / sum(weights))
            defaults = spec.defaults() | entry.defaults()
            file_notes += _settings_notes(sample, defaults, overrides)
            notes += [f"{entry.path}: {note}" if len(paths) > 1 else note for note in file_notes]
            groups.append([_settle(turns, defaults, overrides) for turns in sample.conversations])
            first += _settle(sample.first_requests, defaults, overrides)
            counts += sample.counts

    conversations = tuple(mix(groups, weights)[:MAX_CONVERSATIONS])
    if len(conversations) < counts["conversations"]:
        how = "an even sample" if len(groups) == 1 else "an even sample that keeps to the sources' weights"
        notes.append(f"{len(conversations):,} of {counts['conversations']:,} conversations are used: {how}.")
    is_sample = source in builtin_paths() or all(entry.path in builtin_paths() for entry in spec.sources)
    # The name goes into comments and onto the terminal, where a line break or an escape would act.
    name = "".join(char if char.isprintable() else " " for char in name)
    profile = Profile(name, conversations, spec.load_levels(), spec.limits(), is_sample, tuple(notes))
    return Reading(profile, first[:FIRST_REQUESTS], counts)


def _find_spec(source: str) -> tuple[str, Spec, Path]:
    """The profile's name, its description, and the folder that its paths start from."""
    path = builtin_paths().get(source) or _existing_file(source, Path())
    if path.suffix.lower() not in _YAML_SUFFIXES:
        # The dot keeps a file called `starter` from being taken for the built-in profile.
        return path.name, Spec.model_validate({"sources": [f"./{path.name}"]}), path.parent
    spec = read_spec(path)
    return spec.name or path.stem, spec, path.parent


def _locate(source: Source, folder: Path) -> Path:
    if source.dataset:
        return _download(source.dataset, source.path)
    if builtin := builtin_paths().get(source.path):
        return _locate(read_spec(builtin).sources[0], BUILTIN_FOLDER)
    path = _existing_file(source.path, folder)
    if path.suffix.lower() in _YAML_SUFFIXES:
        raise ProfileError(f"{path}: a profile cannot be a source of another. List its prompt files instead.")
    return path


def _existing_file(name: str, folder: Path) -> Path:
    try:
        path = folder / Path(name).expanduser()
        if path.is_file():
            return path
        exists = bool(name) and path.exists()
    except (OSError, RuntimeError):
        raise ProfileError(f"{name}: cannot be reached. Check the path and its permissions.") from None
    if exists:
        raise ProfileError(
            f"{path} is not a regular file. Name one file, or several in a profile's `sources`."
        )
    raise ProfileError(
        f"There is no file {str(path) if name else name!r}, and no built-in profile of that name."
        f"{suggestion(name, builtin_paths())} The built-in profiles are {', '.join(builtin_paths())}."
    )


def _download(dataset: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(dataset, file, repo_type="dataset"))
    # The client's errors share no base class, and its HTTP library changes between versions.
    except Exception as error:
        raise ProfileError(
            f"Could not get {file} of the data set {dataset} from the Hugging Face Hub "
            f"({type(error).__name__}). Check the network, HF_ENDPOINT and HF_TOKEN, "
            "or download the file elsewhere and give its path."
        ) from None


def _sample_file(path: Path, index: ConversationIndex, share: float) -> tuple[Selection, list[str]]:
    notes = Notes()
    try:
        sample = sample_records(read_prompt_file(path, notes), index, share, notes)
    except ProfileError as error:
        raise ProfileError(f"{path}: {error}") from None
    except sqlite3.OperationalError as error:
        raise ProfileError(f"{path}: no room to index it ({error}). Set TMPDIR to a larger disk.") from None
    if not sample.conversations:
        raise ProfileError(
            " ".join([f"{path}: holds no prompts to send.", *notes.lines(), "Give another file."])
        )
    return sample, notes.lines()


def _settle(
    requests: Sequence[Request], defaults: Mapping[str, Any], overrides: Mapping[str, Any]
) -> Conversation:
    return tuple(
        Request(
            request.messages, {"max_tokens": DEFAULT_MAX_TOKENS, **defaults, **request.params, **overrides}
        )
        for request in requests
    )


def _settings_notes(
    sample: Selection, defaults: Mapping[str, Any], overrides: Mapping[str, Any]
) -> list[str]:
    stated = [request.params for conversation in sample.conversations for request in conversation]
    settled = [{**defaults, **params, **overrides} for params in stated]
    counts = {
        f"state no output limit and get max_tokens {DEFAULT_MAX_TOKENS}": sum(
            "max_tokens" not in params for params in settled
        ),
        "state no temperature and get the server's default": sum(
            "temperature" not in params for params in settled
        ),
        "use min_p or logit_bias, which vLLM before 0.35 refuses under speculation": sum(
            bool(params.get("min_p") or params.get("logit_bias")) for params in settled
        ),
    }
    for name, default in defaults.items():
        if name not in overrides:
            own = sum(params.get(name, default) != default for params in stated)
            counts[f"keep their own {name} in place of the profile's"] = own
    return [f"Requests that {what}: {count:,} of {len(stated):,}." for what, count in counts.items() if count]
