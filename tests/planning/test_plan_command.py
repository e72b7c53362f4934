import re

HEAVY = {"aiohttp", "numpy", "optuna", "pandas", "plotly", "rich", "scipy", "sqlalchemy"}
HUB_CLIENT = {"huggingface_hub.hf_api", "huggingface_hub.errors", "huggingface_hub.utils"}


def test_a_plan_of_local_folders_imports_nothing_heavy(study):
    study.set_space({"method": "ngram"}, {"draft": study.draft("small")})
    study.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", study.run(verb="plan").stderr, re.MULTILINE))
    assert "spectune.search_spaces.vetting" in imported
    assert imported & (HEAVY | HUB_CLIENT) == set()
