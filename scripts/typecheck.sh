#!/bin/sh
# mypy cannot follow setuptools' package-dir, so it gets the installed layout as links.
set -eu
tree=build/typecheck
rm -rf "$tree"
mkdir -p "$tree/spectune"
ln -s "$PWD"/tuner/* "$PWD/profiles" "$PWD/search_spaces" "$PWD/storage" "$tree/spectune/"
MYPYPATH=$tree .venv/bin/mypy --explicit-package-bases -p spectune -p scripts.vllm_check "$@"
