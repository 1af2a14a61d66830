import pytest

from omicsrepro.errors import OmicsReproError
from omicsrepro.publishing.output import MANIFEST, stage_output


def write_output(directory, files, overwrite=False, kind="run"):
    with stage_output(directory, kind, overwrite=overwrite) as staging:
        for name, content in files.items():
            (staging / name).write_text(content)


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.name != MANIFEST}


def test_previous_output_is_not_replaced_without_overwrite(tmp_path):
    write_output(tmp_path, {"a": "1"})
    with pytest.raises(OmicsReproError, match="--overwrite"):
        write_output(tmp_path, {"a": "2"})
    assert read_files(tmp_path) == {"a": "1"}


def test_overwriting_removes_previous_files_and_keeps_user_files(tmp_path):
    write_output(tmp_path, {"a": "1", "b": "1"})
    (tmp_path / "notes").write_text("mine")
    write_output(tmp_path, {"a": "2"}, overwrite=True)
    assert read_files(tmp_path) == {"a": "2", "notes": "mine"}
    with pytest.raises(OmicsReproError, match="notes"):
        write_output(tmp_path, {"a": "3", "notes": "theirs"}, overwrite=True)
    assert read_files(tmp_path) == {"a": "2", "notes": "mine"}


def test_other_directories_are_never_written_to(tmp_path):
    write_output(tmp_path / "book", {"a": "1"}, kind="book")
    for directory in (tmp_path, tmp_path / "book", tmp_path / "book/a"):
        with pytest.raises(OmicsReproError, match="--out must be"):
            write_output(directory, {"a": "2"}, overwrite=True)
    assert read_files(tmp_path / "book") == {"a": "1"}


@pytest.mark.parametrize("name", ["previous", "new"])
def test_an_interruption_changes_nothing(tmp_path, name):
    write_output(tmp_path / "previous", {"a": "1"})
    with (
        pytest.raises(KeyboardInterrupt),
        stage_output(tmp_path / name, "run", overwrite=True) as staging,
    ):
        (staging / "a").write_text("2")
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["previous"]
    assert read_files(tmp_path / "previous") == {"a": "1"}


def test_of_two_concurrent_runs_the_first_to_finish_is_kept(tmp_path):
    directory = tmp_path / "out"
    with pytest.raises(OmicsReproError), stage_output(directory, "run", overwrite=False) as staging:
        (staging / "a").write_text("slow")
        write_output(directory, {"a": "fast"})
    assert read_files(directory) == {"a": "fast"}
