"""A release's own code for configs, run on made-up hardware. No weights are loaded."""

import ast
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock

from scripts.vllm_check.release import Release
from scripts.vllm_check.source import Source

#: What vLLM raises for a config that it will not run. Anything else is a fault of this script.
REFUSALS = (ValueError, NotImplementedError)


class Unset(SimpleNamespace):
    """Settings of which all are off but those given."""

    def __getattr__(self, name: str) -> Any:
        return None


@dataclass(init=False)
class HfConfig:
    """Stands in for the config classes of Transformers, and has none of their defaults."""

    def __init__(self, **settings: Any) -> None:
        self.update(settings)
        if isinstance(text := settings.get("text_config"), dict):
            self.text_config = HfConfig(**text)

    def update(self, settings: Mapping[str, Any]) -> None:
        vars(self).update(settings)

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def get_text_config(self) -> "HfConfig":
        return getattr(self, "text_config", self)

    @classmethod
    def get_config_dict(cls, folder: str, **_: Any) -> tuple[dict[str, Any], None]:
        return json.loads(Path(folder, "config.json").read_text()), None


class ModelConfig(Unset):
    """Reads a folder's config, and refuses an architecture that is not in the release's registry."""

    def __init__(self, engine: "Engine", model: str, hf_overrides: Any = None, **_: Any) -> None:
        super().__init__(
            engine=engine, model=model, max_model_len=4096, registry=self, runner_type="generate"
        )
        self.hf_config = engine.read_config(model)
        if callable(hf_overrides):
            self.hf_config = hf_overrides(self.hf_config)
        self.hf_text_config = self.hf_config.get_text_config()
        self.is_moe = hasattr(self.hf_config, "num_experts")
        self.is_hybrid = hasattr(self.hf_config, "full_attention_interval")
        if hf_overrides:
            self.inspect_model_cls(self.architectures, self)

    @property
    def architectures(self) -> list[str]:
        return list(self.hf_config.architectures)

    @property
    def architecture(self) -> str:
        return self.architectures[0]

    @property
    def speculator_config_class(self) -> str | None:
        for path, node in self.engine.release.draft_classes(self.architecture):
            for line in node.body:
                if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "speculator_config_class":
                    module = ".".join(path.relative_to(self.engine.release.tree).with_suffix("").parts)
                    return f"{module}.{ast.unparse(line.value)}"
        return None

    def inspect_model_cls(self, architectures: list[str], _: Any) -> tuple[None, str]:
        if architectures[0] not in self.engine.release.models:
            raise ValueError(f"{architectures[0]} is not in the registry")
        return None, architectures[0]

    def _nothing(self, *_: Any) -> None:
        return None

    get_model_arch_config = verify_with_parallel_config = using_transformers_backend = _nothing
    get_sliding_window = _nothing

    def get_vocab_size(self) -> int:
        return int(self.hf_text_config.vocab_size)

    def get_hidden_size(self) -> int:
        return int(self.hf_text_config.hidden_size)

    def get_total_num_hidden_layers(self) -> int:
        return int(self.hf_text_config.num_hidden_layers)


class Engine:
    def __init__(self, release: Release, platform: str, gpu: str, has_triton: bool) -> None:
        self.release = release
        self.envs = Unset()
        self.platform = Mock(
            **{f"is_{name}.return_value": name == platform for name in ("rocm", "cuda", "cpu", "tpu")},
            **{"is_unspecified.return_value": False, "is_device_capability.return_value": False},
        )
        self.stand_ins: dict[str, Any] = {
            **dict.fromkeys(("PretrainedConfig", "PreTrainedConfig", "CohereDSparkConfig"), HfConfig),
            **dict.fromkeys(("field_validator", "model_validator"), lambda *_, **__: lambda method: method),
            **dict.fromkeys(("Field", "field"), lambda default=None, **_: default),
            **dict.fromkeys(("logger", "torch"), Mock()),
            "config": lambda cls: cls,
            "ModelConfig": lambda **settings: ModelConfig(self, **settings),
            "ParallelConfig": Unset,
            "get_hf_text_config": HfConfig.get_text_config,
            "iter_rope_parameters": lambda _: (),
            "get_subfolder_path": lambda model, subfolder, *_, **__: f"{model}/{subfolder}",
            "resolve_obj_by_qualname": lambda name: self.source.get(name),
            "has_arctic_inference": lambda: True,
            "current_platform": self.platform,
            "envs": self.envs,
            "HAS_TRITON": has_triton,
            "IS_AITER_FOUND": True,
            "_GCN_ARCH": gpu,
        }
        self.source: Source = Source(release.tree, self.stand_ins)

    @cached_property
    def speculators_types(self) -> dict[str, Callable[..., None]]:
        module = self.source.module("vllm.transformers_utils.configs.speculators.algos")
        for name in module.defined_names():  # Defining each function registers it.
            getattr(module, name)
        return dict(module.SUPPORTED_SPECULATORS_TYPES)

    def speculators_method(self, kind: str) -> tuple[str, dict[str, Any]]:
        """The method and the options that vLLM runs a type of speculators draft with."""
        proposals = {"proposal_methods": [{"speculative_tokens": 1}]}
        try:
            settings = self._speculators_config.build_vllm_speculative_config(
                {"speculators_model_type": kind, "speculators_config": proposals}
            )
        except REFUSALS:
            return kind, {}
        del settings["num_speculative_tokens"]
        return settings.pop("method"), settings

    @cached_property
    def _speculators_config(self) -> Any:
        return self.source.get("vllm.transformers_utils.configs.speculators.base.SpeculatorsConfig")

    @cached_property
    def type_aliases(self) -> dict[str, str]:
        """Model types that vLLM's parser rewrites to another before anything else sees them."""
        parser = self.source.module("vllm.transformers_utils.config").syntax_of("HFConfigParser")
        return {
            ast.literal_eval(branch.test.comparators[0]): ast.literal_eval(line.value)
            for branch in ast.walk(parser)
            if isinstance(branch, ast.If) and isinstance(branch.test, ast.Compare)
            for line in branch.body
            if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "config_dict['model_type']"
        }

    def read_config(self, folder: str) -> Any:
        settings, _ = HfConfig.get_config_dict(folder)
        if "speculators_config" in settings and self.speculators_types:
            return self._speculators_config.from_pretrained(folder)
        model_type = self.type_aliases.get(settings["model_type"], settings["model_type"])
        return HfConfig(**{**settings, "model_type": model_type})

    def speculative_config(self, target: str, settings: Mapping[str, Any]) -> Any:
        """vLLM's reading of a `--speculative-config`. Raises one of REFUSALS where vLLM does."""
        config = self.source.get("vllm.config.speculative.SpeculativeConfig")()
        vars(config).update(settings)
        config.target_model_config = ModelConfig(self, target)
        config.target_parallel_config = parallel_config()
        config.__post_init__()
        config._verify_args()
        return config

    def vllm_config(self, **parts: Any) -> Any:
        config = self._vllm_config_class()
        vars(config).update(parts)
        return config

    @cached_property
    def _vllm_config_class(self) -> type:
        methods = self.source.module("vllm.config.vllm").methods_of("VllmConfig")
        return type("VllmConfig", (methods,), {"__getattr__": Unset.__getattr__})


def parallel_config(**settings: Any) -> Unset:
    kinds = ("tensor", "pipeline", "data", "prefill_context", "decode_context")
    return Unset(**{**{f"{kind}_parallel_size": 1 for kind in kinds}, "eplb_config": Unset(), **settings})


@lru_cache(maxsize=8)
def engine(release: Release, platform: str = "rocm", gpu: str = "gfx942", has_triton: bool = True) -> Engine:
    return Engine(release, platform, gpu, has_triton)
