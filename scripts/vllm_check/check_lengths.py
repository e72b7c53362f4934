"""The floors and caps on K."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from scripts.vllm_check.check_heads import built_in_dspark, family_member, head_probe
from scripts.vllm_check.engine import engine
from scripts.vllm_check.probes import Probe, disagreement, head, model
from scripts.vllm_check.release import Release
from scripts.vllm_check.source import parse
from spectune.search_spaces.built_in import DSPARK_FAMILIES, MTP_FAMILIES
from spectune.search_spaces.drafts import HEADS

_LENGTHS = tuple(range(1, 13))
_ABOUT_K = re.compile(r"\bnum_spec(ulative_tokens)?\b|\bconfigured_block_size\b")
#: Guards that no probe reaches, by part of their path: three models whose methods are not searched, and one
#: check of a running batch.
_NOT_PROBED = ("/zaya", "/hy_v4", "/dfly", "/kda_metadata")


def check(release: Release) -> Iterator[str]:
    unreached = {
        path: guard for path in release.tree.glob("vllm/**/models/**/*.py") for guard in _guards(path)
    }
    for platform in ("rocm", "cuda"):
        for what, probe in _probes():
            drafter = probe.vetting(release.runtime(platform=platform), lengths=_LENGTHS).drafter
            if drafter is None:
                continue  # Whether it loads at all is another check's business.
            taken = [k for k in _LENGTHS if _takes(release, platform, probe, k, unreached)]
            if probe.method == "dflash" and taken == list(_LENGTHS):
                taken = taken[:5]  # spectune stops at the block that it was trained for, though vLLM goes on.
            yield from disagreement(f"K of {what} on {platform}", list(drafter.lengths), taken)
    for path, guard in unreached.items():
        if not any(part in path.as_posix() for part in _NOT_PROBED):
            where = f"{path.relative_to(release.tree)} refuses a K where `{ast.unparse(guard)}`"
            yield f"{where}, and no probe tries it"


def _probes() -> Iterator[tuple[str, Probe]]:
    yield from ((name, head_probe(name)) for name in HEADS)
    yield from ((f"DSpark for {name}", built_in_dspark(name)) for name in DSPARK_FAMILIES)
    yield "DSpark for deepseek_v4 of 2 layers", built_in_dspark("deepseek_v4", num_nextn_predict_layers=2)
    yield (
        "a draft with dspark_block_size",
        Probe("dspark", head("dspark", "Qwen3DSparkModel", dspark_block_size=6)),
    )
    yield from ((f"MTP for {name}", Probe("mtp", target=family_member(name, 3))) for name in MTP_FAMILIES)
    repeated = family_member("nemotron4_text", 3) | {"mtp_use_repeated_layer": True}
    yield "a repeated MTP layer", Probe("mtp", target=repeated)
    yield "a draft model", Probe("draft_model", model())
    yield "PARD", replace(Probe("draft_model", model(pard_token=3)), options={"parallel_drafting": True})


def _takes(
    release: Release, platform: str, probe: Probe, length: int, unreached: dict[Path, ast.expr]
) -> bool:
    """Whether vLLM's config takes this K, and then the draft's own code does."""
    config = probe.loaded(engine(release, platform), length)
    if config is None:
        return False
    draft = config.draft_model_config
    if draft.architecture not in release.registered("_SPECULATIVE_DECODING_MODELS"):
        return True
    path, _ = next(release.draft_classes(draft.architecture))
    own = path.parents[1] / {"rocm": "amd", "cuda": "nvidia"}[platform] / path.name
    path = own if own.exists() else path
    unreached.pop(path, None)
    # The local names of the constructors that the guards are in.
    names = {"spec": config, "num_spec": length, "vllm_config": SimpleNamespace(speculative_config=config)}
    block = getattr(draft.hf_config, "block_size", None)
    names |= {"config": draft.hf_config, "configured_block_size": block}
    names["block_size"] = length + 1 if "dspine" in path.name else block
    return not any(eval(ast.unparse(guard), names) for guard in _guards(path))


@cache
def _guards(path: Path) -> list[ast.expr]:
    """The conditions about K on which a file raises."""
    nodes = ast.walk(parse(path)) if _ABOUT_K.search(path.read_text()) else ()
    tests = (node.test for node in nodes if isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise))
    return [test for test in tests if _ABOUT_K.search(ast.unparse(test))]
