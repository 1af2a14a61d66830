import pytest


@pytest.fixture(autouse=True)
def _disable_cache(_empty_cache, monkeypatch):
    monkeypatch.setenv("OMICSREPRO_CACHE", "off")
