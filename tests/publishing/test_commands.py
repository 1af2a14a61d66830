import pytest

from omicsrepro.cli import main
from omicsrepro.data.reading import cache as reading
from omicsrepro.evaluation.cache import Cache, get_cache_directory, get_cache_size


@pytest.fixture(autouse=True)
def _use_empty_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("OMICSREPRO_DATA", str(tmp_path))


def test_data_list_shows_download_status(capsys):
    assert main(["data", "list"]) == 0
    lines = {line.partition(" ")[0]: line for line in capsys.readouterr().out.splitlines()}
    assert "bundled" in lines["brca-survival"]
    assert "to fetch" in lines["target-os"]


@pytest.mark.parametrize("command", [["fetch", "target-os"], ["fetch", "tcga"], ["check", "a/b"]])
def test_a_failed_data_command_prints_one_line(command, capsys):
    assert main(["data", *command]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_clearing_the_cache_removes_fits_and_parsed_files_only(tmp_path, capsys):
    (download := tmp_path / "download.csv").write_text("kept")
    Cache(get_cache_directory()).put("0" * 64, bytes(3_000_000))
    with reading.create_entry(entry := reading.get_entry_path(download), download):
        pass
    main(["cache", "info"])
    assert "Cached fits: 3 MB" in capsys.readouterr().out
    main(["cache", "clear"])
    assert (get_cache_size(), entry.exists(), download.exists()) == (0, False, True)
