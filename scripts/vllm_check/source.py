"""Running parts of a vLLM source tree without installing it, or torch.

A module's top-level statements are run one at a time, when a name that they define is first used. Names
in `stand_ins` are never looked up, in any module, which is how hardware and other packages are kept out.
"""

import __future__

import ast
import builtins
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any


@lru_cache(maxsize=200)
def parse(path: Path) -> ast.Module:
    return ast.parse(path.read_bytes(), str(path))


class Source:
    def __init__(self, tree: Path, stand_ins: Mapping[str, Any]) -> None:
        self.tree, self.stand_ins = tree, stand_ins
        self._modules: dict[str, Module] = {}

    def module(self, name: str) -> "Module":
        if name not in self._modules:
            self._modules[name] = Module(self, name)
        return self._modules[name]

    def get(self, qualified_name: str) -> Any:
        module, _, name = qualified_name.rpartition(".")
        return getattr(self.module(module), name)


class Module:
    def __init__(self, source: Source, name: str) -> None:
        base = source.tree.joinpath(*name.split("."))
        self._source, self._path = source, base / "__init__.py" if base.is_dir() else base.with_suffix(".py")
        self._package = name if base.is_dir() else name.rpartition(".")[0]
        self._statements = dict(_definitions(parse(self._path).body)) if self._path.is_file() else {}
        # Python asks the builtins for a global that it cannot find, also from the body of a class.
        fallback = _Builtins(self, vars(builtins) | {"__import__": self._import})
        self._globals: dict[str, Any] = {"__builtins__": fallback, "__name__": __name__}

    def __getattr__(self, name: str) -> Any:
        if name in self._source.stand_ins:
            return self._source.stand_ins[name]
        if name not in self._globals and name in self._statements:
            self._run(self._statements[name])
        if name not in self._globals:
            raise AttributeError(f"{self._path} does not define {name}")
        return self._globals[name]

    def defined_names(self) -> list[str]:
        return [name for name, node in self._statements.items() if not isinstance(node, ast.ImportFrom)]

    def syntax_of(self, name: str) -> ast.stmt:
        return self._statements[name]

    def methods_of(self, name: str) -> type:
        """A class without its bases and its attributes, whose defaults would pull in much of vLLM."""
        node = self._statements[name]
        assert isinstance(node, ast.ClassDef)
        scope: dict[str, Any] = {}
        for method in node.body:
            if isinstance(method, ast.FunctionDef):
                self._run(method, scope)
        return type(name, (), scope)

    def _run(self, statement: ast.stmt, scope: dict[str, Any] | None = None) -> None:
        lazy_annotations = __future__.annotations.compiler_flag
        code = compile(ast.Module([statement], []), self._path, "exec", lazy_annotations)
        exec(code, self._globals, scope)

    def _import(self, name: str, _globals: Any, _locals: Any, names: Any, level: int) -> Any:
        if level:
            name = f"{self._package.rsplit('.', level - 1)[0]}.{name}".rstrip(".")
        elif name.partition(".")[0] in sys.stdlib_module_names:
            return __import__(name, fromlist=names)
        return self._source.module(name)


class _Builtins(dict[str, Any]):
    def __init__(self, module: Module, names: Mapping[str, Any]) -> None:
        super().__init__(names)
        self._module = module

    def __missing__(self, name: str) -> Any:
        return getattr(self._module, name)


def _definitions(body: Iterable[ast.stmt]) -> Iterator[tuple[str, ast.stmt]]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node.targets[0]), node
        elif isinstance(node, ast.AnnAssign):
            yield ast.unparse(node.target), node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:  # One at a time, since the others may not be there to import.
                single = type(node)(**{**vars(node), "names": [alias]})
                yield alias.asname or alias.name.partition(".")[0], single
        elif isinstance(node, ast.If):
            yield from _definitions([*node.body, *node.orelse])
