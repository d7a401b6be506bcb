import pytest


@pytest.fixture
def small_chunks(monkeypatch, rows):
    """Parse text in chunks of about `rows` characters, after a sample of two lines."""
    monkeypatch.setattr("bayespp.tables.io.delimited._CHUNK_CHARACTERS", rows)
    monkeypatch.setattr("bayespp.tables.io.delimited.SEARCHED_ROWS", 2)
