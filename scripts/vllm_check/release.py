"""One release of vLLM: what its source tree declares."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.parser import HeaderParser
from functools import cached_property
from pathlib import Path
from typing import Any

from scripts.vllm_check.source import Source, parse
from spectune.search_spaces.runtime import Runtime, Span

_DRAFT_FILE = re.compile(r"dflash|dspark|dspine|dfly|eagle|lilicorr|mtp|xpress")


@dataclass(frozen=True)
class Release:
    tree: Path

    @cached_property
    def version(self) -> str:
        return HeaderParser().parsestr((self.tree / "PKG-INFO").read_text())["Version"]

    def runtime(self, **changes: Any) -> Runtime:
        """spectune's view of this release, by default on an MI300X."""
        return Runtime(self.version, **{"platform": "rocm", "architecture": "gfx942", **changes})

    def has(self, releases: Span) -> bool:
        return self.runtime().has(releases)

    def read(self, path: str) -> str:
        return (self.tree / "vllm" / path).read_text()

    def function(self, path: str, name: str) -> ast.FunctionDef | None:
        nodes = ast.walk(parse(self.tree / "vllm" / path))
        return next((n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == name), None)

    def fields(self, path: str, class_name: str) -> set[str]:
        classes = (n for n in parse(self.tree / "vllm" / path).body if isinstance(n, ast.ClassDef))
        lines = [line for node in classes if node.name == class_name for line in node.body]
        annotated = [line.target for line in lines if isinstance(line, ast.AnnAssign)]
        assigned = [line.targets[0] for line in lines if isinstance(line, ast.Assign)]
        return {ast.unparse(target) for target in annotated + assigned}

    def registered(self, group: str) -> dict[str, tuple[str, str]]:
        """A table of vLLM's model registry: the module and the class of each architecture."""
        return dict(self._plain_source.get(f"vllm.model_executor.models.registry.{group}"))

    @cached_property
    def models(self) -> dict[str, tuple[str, str]]:
        return self.registered("_VLLM_MODELS")

    def draft_classes(self, architecture: str) -> Iterator[tuple[Path, ast.ClassDef]]:
        """The class of a draft's model and then its bases, each with its file."""
        module, name = self.models[architecture]
        home = module.replace(".", "/")
        names = [name]
        for name in names:
            found = self._draft_classes.get(name, [])
            for path, node in [pair for pair in found if home in str(pair[0])][:1] or found[:1]:
                yield path, node
                names += [ast.unparse(base) for base in node.bases if ast.unparse(base) not in names]

    @cached_property
    def _plain_source(self) -> Source:
        return Source(self.tree, {})

    @cached_property
    def _draft_classes(self) -> dict[str, list[tuple[Path, ast.ClassDef]]]:
        classes: dict[str, list[tuple[Path, ast.ClassDef]]] = {}
        named = {module for module, _ in self.registered("_SPECULATIVE_DECODING_MODELS").values()}
        for path in sorted(self.tree.glob("vllm/**/models/**/*.py")):
            if path.stem in named or _DRAFT_FILE.search(path.name):
                for node in parse(path).body:
                    if isinstance(node, ast.ClassDef):
                        classes.setdefault(node.name, []).append((path, node))
        return classes


def strings_in(node: ast.AST | None) -> set[str]:
    constants = (n.value for n in ast.walk(node) if isinstance(n, ast.Constant)) if node else ()
    return {value for value in constants if isinstance(value, str)}
