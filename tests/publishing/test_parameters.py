import pytest
from nbformat.v4 import new_code_cell, new_notebook

from omicsrepro.errors import OmicsReproError
from omicsrepro.publishing.cohorts import split_cohorts
from omicsrepro.publishing.parameters import (
    Parameter,
    inject_parameters,
    parse_parameters,
    read_parameters,
)


def read_declarations(source):
    return read_parameters(
        new_notebook(cells=[new_code_cell(source, metadata={"tags": ["parameters"]})])
    )


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        ("int", "3", 3),
        ("float", "1", 1.0),
        ("float", "1e-3", 0.001),
        ("bool", "false", False),
        ("str", "007", "007"),
        ("str", "none", "none"),
        ("str", "'; import os #", "'; import os #"),
        ("int | None", "none", None),
        ("str | None", "12", "12"),
        ("int | str", "12", 12),
        ("tuple[int, ...]", "64,32", (64, 32)),
        ("tuple[int, ...]", "64", (64,)),
        ("tuple[int, int]", "[64, 32]", (64, 32)),
        ("list[str]", "rna, cna", ["rna", "cna"]),
        ("list[str]", "rna,450", ["rna", "450"]),
        ("list[tuple[int, int]]", "[[1, 2], (3, 4)]", [(1, 2), (3, 4)]),
        ("list[float]", "1,2.5", [1.0, 2.5]),
        ("Literal['a', 'b']", "b", "b"),
        ("tuple[int, ...] | None", "None", None),
        ("dict", "{'outcome': 'x'}", {"outcome": "x"}),
    ],
)
def test_a_value_takes_the_declared_type(annotation, text, expected):
    assert repr(Parameter("x", annotation, None).parse(text)) == repr(expected)


@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        ("int", "2.5"),
        ("int", "true"),
        ("int", "five"),
        ("int", ""),
        ("float", "nan"),
        ("float", "1e999"),
        ("float", "0,5"),
        ("bool", "1"),
        ("float", "true"),
        ("Literal['a', 'b']", "c"),
        ("tuple[int, int]", "1,2,3"),
        ("list[int]", "1,b"),
        ("dict", "a"),
    ],
)
def test_a_wrong_type_is_refused(annotation, text):
    with pytest.raises(OmicsReproError, match="x must be of type"):
        Parameter("x", annotation, None).parse(text)


def test_a_mistyped_name_suggests_the_closest_match():
    with pytest.raises(OmicsReproError, match="Did you mean 'repeats'"):
        parse_parameters(read_declarations("seed: int = 0\nrepeats: int = 5"), [("repeat", "2")])


def test_a_name_given_twice_is_refused():
    with pytest.raises(OmicsReproError, match="twice"):
        parse_parameters(read_declarations("seed: int = 0"), [("seed", "1"), ("seed", "2")])


@pytest.mark.parametrize("line", ["b: int = a + 1", "b = 1", "import os"])
def test_a_parameters_cell_holds_only_annotated_literals(line):
    with pytest.raises(OmicsReproError, match="name: type = literal"):
        read_declarations(f"a: int = 1\n{line}")


def test_a_comment_is_the_help():
    assert read_declarations('s: str = "é # a=b"  # help')["s"] == Parameter(
        "s", "str", "é # a=b", "help"
    )


def test_injected_values_are_the_defaults_of_an_executed_notebook():
    cell = new_code_cell("a: int = 1\nb: tuple = ()", metadata={"tags": ["parameters"]})
    notebook = new_notebook(cells=[cell])
    inject_parameters(notebook, {"a": 2, "b": (1, 2)})
    inject_parameters(notebook, {"a": 3})
    assert [parameter.default for parameter in read_parameters(notebook).values()] == [3, (1, 2)]


def test_a_path_with_a_comma_is_one_cohort(tmp_path):
    (directory := tmp_path / "Smith, 2020").mkdir()
    assert split_cohorts(str(directory)) == [str(directory)]
    assert split_cohorts("a, b") == ["a", "b"]
