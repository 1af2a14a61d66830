"""A large file is parsed once."""

import pytest

from omicsrepro.data.reading import delimited
from omicsrepro.data.reading.cache import get_reader_cache_directory


@pytest.fixture
def parse_calls(monkeypatch):
    parse, calls = delimited._parse_blocks, []
    monkeypatch.setattr(delimited, "MIN_CACHED_BYTES", 0)
    monkeypatch.setattr(
        delimited, "_parse_blocks", lambda *arguments: calls.append(1) or parse(*arguments)
    )
    return calls


def test_file_is_parsed_once_until_modified(study, parse_calls):
    first, second = study.read(), study.read()
    study.read("stage", positive="I")
    assert (len(parse_calls), first.notes) == (1, second.notes)
    study.assert_matches(second)
    study.rna = -study.rna
    study.save()
    study.assert_matches(study.read())
    assert (len(parse_calls), len(list(get_reader_cache_directory().iterdir()))) == (2, 1)


def test_failed_parse_leaves_no_entry(study, parse_calls):
    study.write("rna.csv", study.rna.to_csv() + "013,1,2,3,x\n")
    assert "not a number" in study.capture_error()
    assert not list(get_reader_cache_directory().iterdir())


def test_corrupt_entry_is_rebuilt(study, parse_calls):
    study.read()
    next(get_reader_cache_directory().glob("*/values.float32")).write_bytes(bytes(8))
    study.assert_matches(study.read())


def test_reads_with_disabled_or_unwritable_cache(study, parse_calls, data_directory, monkeypatch):
    monkeypatch.setenv("OMICSREPRO_CACHE", "off")
    study.read()
    assert not data_directory.exists()
    monkeypatch.delenv("OMICSREPRO_CACHE")
    data_directory.write_text("a file, where the directory should be")
    study.assert_matches(study.read())
