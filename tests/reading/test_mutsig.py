import pytest

from omicsrepro.data.reading import read_mutsig
from omicsrepro.errors import OmicsReproError


def test_read_mutsig_returns_genes_below_both_bounds(tmp_path):
    path = tmp_path / "data_mutsig.txt"
    path.write_text(
        "rank\tgene\tN\tn\tp\tq\n1\tTP53\t9\t1\t<1.00e-15\t<1.00e-11\n2\tCDH1\t8\t2\t0.01\t0.09\n"
        "3\tTTN\t7\t3\t0.01\t0.1\n4\tMYC\t6\t4\t0.06\t0.07\n5\tKRAS\t5\t5\tNaN\tNaN\n"
    )
    assert read_mutsig(path) == ("TP53", "CDH1")
    assert read_mutsig(path, fdr=1e-11) == ("TP53",)
    with pytest.raises(OmicsReproError, match=r"No gene in data_mutsig\.txt"):
        read_mutsig(path, alpha=1e-20)


def test_read_mutsig_rejects_table_without_gene_column(study):
    with pytest.raises(OmicsReproError, match=r"column in clinical\.csv: 'gene'"):
        read_mutsig(study.directory / "clinical.csv")
