"""``released_pack`` has the code cells of the first release's pack, with the labs answered."""

import shutil
from pathlib import Path

import pytest

from omicsrepro.cli import main
from omicsrepro.publishing import execution

RELEASED_PACK = Path(__file__).with_name("released_pack")
NOTEBOOKS = sorted(
    path.relative_to(RELEASED_PACK).as_posix() for path in RELEASED_PACK.glob("*/*.ipynb")
)


def upgrade_pack(pack_directory, output_directory):
    return main(["course", "--upgrade", str(pack_directory), "--out", str(output_directory)])


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def pack(tmp_path):
    return shutil.copytree(RELEASED_PACK, tmp_path / "old")


@pytest.mark.slow
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_an_upgraded_notebook_executes(name, tmp_path):
    assert upgrade_pack(RELEASED_PACK, tmp_path) == 0
    executed = execution.execute_notebook(tmp_path / name)
    assert all(cell.execution_count for cell in executed.cells)
    if name.startswith("labs/"):
        assert "7 of 7 exercises passed" in str(executed.cells[-1].outputs)


def test_an_upgrade_keeps_the_original_the_answers_and_other_files(pack, tmp_path):
    (pack / ".omicsrepro.json").write_text('{"course": ["labs", "lessons"]}')
    (pack / "notes.txt").write_text("style.layer_colours")
    (pack / "truncated.ipynb").write_text("{")
    (pack / "link.ipynb").symlink_to(pack / "lessons/uncertainty.ipynb")
    original = read_files(pack)
    assert upgrade_pack(pack, tmp_path / "new") == 0
    upgraded = read_files(tmp_path / "new")
    assert read_files(pack) == original
    assert upgraded.keys() == original.keys()
    changed = {name for name in original if upgraded[name] != original[name]}
    assert "lessons/uncertainty.ipynb" in changed
    assert not changed & {"notes.txt", "truncated.ipynb", "labs/lab-cross-validation.ipynb"}


def test_a_second_upgrade_changes_nothing(pack, tmp_path):
    upgrade_pack(pack, tmp_path / "first")
    assert upgrade_pack(tmp_path / "first", tmp_path / "second") == 0
    assert read_files(tmp_path / "second") == read_files(tmp_path / "first")


@pytest.mark.parametrize(
    ("source", "destination", "message"),
    [
        ("missing", "new", "has no notebook"),
        ("old", "old", "must be outside"),
        ("old", "old/new", "must be outside"),
        ("old", ".", "new or empty directory"),
    ],
)
def test_invalid_directories_are_refused(source, destination, message, pack, tmp_path, capsys):
    original = read_files(tmp_path)
    assert upgrade_pack(tmp_path / source, tmp_path / destination) == 1
    assert message in capsys.readouterr().err
    assert read_files(tmp_path) == original
