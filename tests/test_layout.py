"""A package imports only those before it."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OUTER = ["profiles", "search_spaces", "storage"]
INNER = ["core", "stats", "engine", "trial", "planning", "decide", "output", "running"]
ORDER = [*OUTER, "errors", *INNER]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{prefix}{alias.name}.".split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "spectune")


@pytest.mark.parametrize("package", [*OUTER, *INNER])
def test_imports_follow_the_order(package):
    files = list((ROOT / ("tuner" if package in INNER else "") / package).rglob("*.py"))
    allowed = ORDER[: ORDER.index(package) + 1]
    assert files
    assert [
        (path.name, name) for path in files for name in imported_packages(path) if name not in allowed
    ] == []


def test_every_package_has_its_place():
    assert {path.parent.name for path in ROOT.glob("tuner/*/__init__.py")} == set(INNER)
