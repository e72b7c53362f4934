import pytest

from tests.stand_in_hub import StandInHub


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with StandInHub(tmp_path / "hub-cache") as hub:
        hub.patch(monkeypatch)
        yield hub
