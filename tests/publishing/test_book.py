import nbformat
import pytest
from bs4 import BeautifulSoup

from omicsrepro.publishing import book, execution

pytestmark = pytest.mark.slow

SCORECARD = """\
from omicsrepro.publishing.record import load_results
print("Scored", "toy" in set(load_results()["chapter"]))
"""


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:sphinx_jupyterbook_latex")
def test_build_executes_notebooks_with_data_and_modifies_no_source(
    small_book, write_notebook, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("OMICSREPRO_DATA", str(tmp_path / "nothing-downloaded"))
    notebooks = small_book / "notebooks"
    write_notebook(notebooks / "toy.ipynb")
    write_notebook(notebooks / "scorecard.ipynb", SCORECARD)
    undownloaded = write_notebook(
        notebooks / "undownloaded.ipynb", "1 / 0", parameters='cohort: str = "target-os"'
    )
    stored = execution.read_notebook(undownloaded)
    stored.cells[-1].outputs = [nbformat.v4.new_output("stream", text="From the stored run")]
    nbformat.write(stored, undownloaded)
    config = small_book / "_config.yml"
    config.write_text(config.read_text().replace('url: ""', "url: https://github.com/OWNER/NAME"))

    def read_sources():
        return {path: path.is_file() and path.read_bytes() for path in small_book.rglob("*")}

    before = read_sources()
    book.build_book(tmp_path / "out", root=small_book)

    assert read_sources() == before
    stdout, warnings = capfd.readouterr()
    assert warnings == ""
    assert "toy: executed" in stdout
    assert "undownloaded: kept its stored outputs" in stdout
    assert "omicsrepro data fetch target-os" in stdout
    pages = {
        path.stem: BeautifulSoup(path.read_text(), "html.parser")
        for path in (tmp_path / "out/notebooks").glob("*.html")
    }
    assert "Called a=b, with (8, 4)." in pages["toy"].text
    assert "From the stored run" in pages["undownloaded"].text
    assert "Scored True" in pages["scorecard"].text
    assert len(pages["toy"]("math")) == 2
    links = " ".join(link["href"] for link in pages["toy"]("a", href=True))
    assert "mybinder.org/v2/gh/OWNER/NAME/main?urlpath=lab/tree/notebooks/toy.ipynb" in links
    assert "colab" not in links
