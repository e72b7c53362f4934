"""scripts/vllm_check on made-up source trees: it runs their code, and it can fail in both directions."""

import ast
import json

import pytest
import yaml

from scripts.vllm_check import check_catalog, check_rocm, check_sweep
from scripts.vllm_check.release import Release
from scripts.vllm_check.source import Source

AITER = """
from vllm.platforms.rocm import _HAS_AITER

class rocm_aiter_ops:
    TOO_HEAVY = torch.empty(1)

    @classmethod
    def is_enabled(cls):
        return _HAS_AITER
"""
ROCM = """
import torch
from types import SimpleNamespace

_GCN_ARCH = torch.cuda.get_device_properties(0)
_HAS_AITER = _GCN_ARCH in {gpus}

def _get_backend_priorities(use_mla, use_sparse):
    from .._aiter_ops import rocm_aiter_ops

    names = ["ROCM_ATTN", "TRITON_ATTN", "TRITON_MLA"]
    if rocm_aiter_ops.is_enabled():
        names += ["ROCM_AITER_FA", "ROCM_AITER_UNIFIED_ATTN", "ROCM_AITER_MLA"]
    return [SimpleNamespace(name=name) for name in names]
"""


def release(folder, version, files):
    for name, text in {"PKG-INFO": f"Version: {version}\n", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Release(folder)


def test_only_the_statements_that_a_name_needs_are_run(tmp_path):
    release(
        tmp_path, "0.24.0", {"vllm/a.py": "import torch\nBROKEN = 1 / 0\nA = 2\nclass B:\n    c = A * D\n"}
    )
    source = Source(tmp_path, {"D": 3})
    assert source.get("vllm.a.B").c == 6
    with pytest.raises(ZeroDivisionError):
        source.get("vllm.a.BROKEN")


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        (["gfx942", "gfx950"], []),
        (["gfx942"], ["ROCM_AITER_FA on gfx950: spectune says True, vLLM says False"]),
        (["gfx90a", "gfx942", "gfx950"], ["ROCM_AITER_FA on gfx90a: spectune says False, vLLM says True"]),
    ],
)
def test_a_release_that_has_more_or_less_than_spectune_lists_is_reported(tmp_path, gpus, expected):
    files = {"vllm/_aiter_ops.py": AITER, "vllm/platforms/rocm.py": ROCM.format(gpus=gpus)}
    findings = check_rocm.check(release(tmp_path, "0.24.0", files))
    assert [finding for finding in findings if "_FA" in finding] == expected


def test_the_catalog_is_held_to_the_recipes_in_both_directions(tmp_path):
    def mode(draft, **options):
        return {"args": ["--speculative-config", json.dumps({"method": "eagle3", "model": draft, **options})]}

    listed = "RedHatAI/Qwen3-32B-speculator.eagle3"
    changed = mode(listed) | {"hardware_overrides": {"mi355x": mode(listed, attention_backend="TRITON_ATTN")}}
    recipe = {
        "model": {"model_id": "Qwen/Qwen3-32B"},
        "variants": {"default": {}},
        "features": {"spec_decoding": {"modes": {"listed": changed, "new": mode("a/new")}}},
        "hardware_overrides": {"mi300x": {"extra_env": {"VLLM_ROCM_USE_AITER": "1"}}},
    }
    tree = release(tmp_path, "0.36.0", {"recipes/models/Qwen/Qwen3-32B.yaml": yaml.safe_dump(recipe)})
    findings = set(check_catalog.check([tree]))
    assert {finding for finding in findings if "Qwen/Qwen3-32B" in finding} == {
        "eagle3 a/new for Qwen/Qwen3-32B is in a recipe and not in the catalog",
        f"eagle3 {listed} for Qwen/Qwen3-32B on gfx950: spectune says {{}}, "
        "vLLM says {'attention_backend': 'TRITON_ATTN'}",
        "advice for Qwen/Qwen3-32B on gfx942: spectune says {}, vLLM says {'VLLM_ROCM_USE_AITER': '1'}",
    }
    assert "dspark Amazon-FMR/Ergo-dspark for Amazon-FMR/Ergo is not in its source, vLLM recipe" in findings


def test_a_private_name_of_the_sweep_that_a_release_lacks_is_reported(tmp_path):
    files = {
        "v1/core/sched/scheduler.py": "\nclass Scheduler(Base):\n def __init__(self):\n  self.kept = 1",
        "v1/core/sched/output.py": "",
        "v1/outputs.py": "class ModelRunnerOutput:\n    req_ids: list",
        "config/scheduler.py": "",
    }
    tree = release(tmp_path, "0.36.0", {f"vllm/{name}": text for name, text in files.items()})
    ours = """
from vllm.v1.core.sched.scheduler import Scheduler, Moved
self.kept, self.gone, self._own, output.req_ids, output.req_id_to_index, other.name
"""
    named = [finding.split()[4] for finding in check_sweep.missing_names(tree, ast.parse(ours))]
    assert named == ["Moved,", "self.gone,", "output.req_id_to_index,"]
