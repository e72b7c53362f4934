import pytest

from tests.stand_in_hub import StandInHub


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch, request):
    if request.node.get_closest_marker("vllm"):  # These need a real tokenizer.
        yield None
        return
    with StandInHub(tmp_path / "hub-cache") as hub:
        hub.patch(monkeypatch)
        yield hub
