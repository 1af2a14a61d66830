"""The catalogue's recipes and formats, on small synthetic source files."""

import gzip
import hashlib
import tarfile
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import rdata

from omicsrepro import OmicsReproError, load_cohort
from omicsrepro.data.catalogue import COHORTS, fetch_cohorts, fetching
from omicsrepro.data.catalogue.formats import read_table
from omicsrepro.data.catalogue.recipes import derive_column
from omicsrepro.data.catalogue.sources import SourceFile, get_source_files
from omicsrepro.publishing.cohorts import download_note

ROW_COUNT = 12


@pytest.fixture
def publish_sources(server, empty_data_directory, monkeypatch):
    """Return a function that replaces a cohort's source files with bytes on the local server."""
    monkeypatch.setenv("OMICSREPRO_OFFLINE", "0")
    sources = {}

    def publish(name, contents):
        files = {f"{name}/{file}": content for file, content in contents.items()}
        assert files.keys() == {source.file for source in get_source_files(name)}
        server.files |= {f"/{file}": content for file, content in files.items()}
        sources[name] = tuple(
            SourceFile(file, len(body), hashlib.sha256(body).hexdigest(), f"{server.url}/{file}")
            for file, body in files.items()
        )

    monkeypatch.setattr(fetching, "get_source_files", lambda name: sources.get(name, ()))
    return publish


def make_features(ids, columns, seed=0):
    values = np.random.default_rng(seed).normal(size=(len(ids), len(columns)))
    return pd.DataFrame(values, ids, columns)


def encode_csv(table):
    return table.to_csv().encode()


@pytest.fixture
def labor_files():
    ids = [f"00{row // 3}_{25 + row}_{'ABC'[row % 3]}" for row in range(ROW_COUNT)]
    return {
        "DOS.csv": encode_csv(pd.DataFrame({"DOS": -np.arange(ROW_COUNT)}, ids)),
        "CyTOF.csv": encode_csv(make_features(ids, ["a", "b"]).iloc[::-1]),
        "Proteomics.csv": encode_csv(make_features(ids[2:], ["c"], seed=1)),
    }


@pytest.fixture
def survival_files(tmp_path):
    ids = [f"TCGA-0{row % 2}-{row:04}" for row in range(ROW_COUNT)]
    table = make_features(range(ROW_COUNT), ["A_rnaseq", "A_cnv", "B_mut", "age"]).assign(
        case_id=ids,
        survival_months=np.arange(1, ROW_COUNT + 1) * 12,
        censorship=[1.0, 1.0, 0.0] * 4,
        is_female=[0.0, 1.0, 1.0, 0.0] * 3,
        oncotree_code="CCRCC",
    )
    second_slide = table.head(1).assign(survival_months=999)
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("table.csv", encode_csv(pd.concat([table, second_slide])))
    return {"tcga_kirc_all_clean.csv.zip": (tmp_path / "table.zip").read_bytes()}


def test_a_regression_recipe_aligns_rows_and_keeps_absent_layers(publish_sources, labor_files):
    publish_sources("labor-onset", labor_files)
    cohort = load_cohort("labor-onset")
    assert (cohort.task, cohort.outcome.tolist()) == ("regression", [-i for i in range(ROW_COUNT)])
    assert cohort.groups.value_counts().to_dict() == dict.fromkeys(["000", "001", "002", "003"], 3)
    expected = make_features(cohort.outcome.index, ["a", "b"])
    np.testing.assert_allclose(cohort.layers["cytof"], expected, rtol=1e-6)
    assert cohort.has_layer.sum().to_dict() == {"cytof": 12, "protein": 10}
    assert cohort.scales == {"cytof": "other", "protein": "log2"}
    complete = load_cohort("labor-onset", missing_layers="drop")
    assert [step.patients for step in complete.flow] == [12, 10]


def test_a_survival_recipe_keeps_first_slides_and_converts_months(publish_sources, survival_files):
    publish_sources("kirc-survival", survival_files)
    cohort = load_cohort("kirc-survival")
    assert (cohort.task, len(cohort), cohort.outcome.sum()) == ("survival", 12, 4)
    assert cohort.survival.loc["TCGA-00-0000"].tolist() == [pytest.approx(365.25), False]
    assert set(cohort.site) == {"00", "01"}
    assert {name: list(layer) for name, layer in cohort.layers.items()} == {
        "rna": ["A"],
        "cna": ["A"],
        "mutation": ["B"],
    }


def test_terms_are_printed_before_the_first_download_and_only_then(
    publish_sources, labor_files, survival_files, server, capsys
):
    publish_sources("labor-onset", labor_files)
    publish_sources("kirc-survival", survival_files)
    server.faults.append(404)
    with pytest.raises(OmicsReproError, match="HTTP 404"):
        fetch_cohorts()
    assert len(server.requested_paths) == 1
    assert "kirc-survival: For non-commercial academic use" in capsys.readouterr().err
    load_cohort("kirc-survival")
    assert "non-commercial" in capsys.readouterr().err
    load_cohort("kirc-survival")
    assert "non-commercial" not in capsys.readouterr().err


def test_a_download_note_gives_the_terms():
    assert "non-commercial" in download_note("target-os,luad-survival")
    assert "non-commercial" not in download_note("target-os")


def test_every_non_commercial_source_has_terms():
    for name, entry in COHORTS.items():
        is_restricted = any("PORPOISE" in source.url for source in get_source_files(name))
        assert ("non-commercial" in entry.terms) == is_restricted


@pytest.mark.parametrize("kind", ["directory", "archive", "url"])
def test_a_mirror_has_a_subdirectory_for_a_cohort(
    kind, publish_sources, labor_files, server, tmp_path
):
    publish_sources("labor-onset", labor_files)
    server.files = {f"/copy{path}": body for path, body in server.files.items()}
    mirror = tmp_path / "mirror"
    (mirror / "labor-onset").mkdir(parents=True)
    for name, content in labor_files.items():
        (mirror / "labor-onset" / name).write_bytes(content)
    if kind == "archive":
        with tarfile.open(tmp_path / "files.tar.xz", "w:xz", preset=0) as archive:
            archive.add(mirror, "sources")
    locations = {"directory": mirror, "archive": tmp_path, "url": f"{server.url}/copy/"}
    fetch_cohorts("labor-onset", mirror=locations[kind])
    assert len(load_cohort("labor-onset")) == ROW_COUNT
    assert len(server.requested_paths) == (3 if kind == "url" else 0)


def test_a_multiclass_recipe_reads_r_data_and_orders_its_classes(publish_sources, tmp_path):
    ids = [f"Validation.{'LLDeep_' if row < 4 else 'UMCGIBD'}{row:02}" for row in range(ROW_COUNT)]
    tables = {
        "Metadata": make_features(range(ROW_COUNT), ["Age"]).assign(
            diseaseCat=["Control"] * 4 + ["UC"] * 3 + ["CD"] * 5
        ),
        "SpeciesProfile": make_features(range(ROW_COUNT), ["a", "b"], seed=1).abs(),
        "Metabolome": make_features(range(ROW_COUNT), ["c"], seed=2).abs(),
    }
    files = {}
    for name, table in tables.items():
        table = table.assign(X=ids)
        text_columns = table.select_dtypes(exclude="number")
        table = table.astype(
            dict.fromkeys(text_columns, "string[python]")
        )  # rdata writes no Arrow.
        table.columns = table.columns.astype(object)
        rdata.write_rda(tmp_path / name, {name: table})
        files[f"FranzosaE_2019_Validation_Curated{name}.RData"] = (tmp_path / name).read_bytes()
    publish_sources("ibd-dutch", files)
    cohort = load_cohort("ibd-dutch")
    assert cohort.classes == ("control", "Crohn's disease", "ulcerative colitis")
    assert cohort.outcome[ids].tolist() == [0] * 4 + [2] * 3 + [1] * 5
    assert cohort.site[ids].tolist() == ["LLDeep"] * 4 + ["UMCGIBD"] * 8


def test_a_gct_file_loses_its_annotations_and_averages_repeated_genes(tmp_path):
    rows = [
        "#1.3",
        "3 2 1 1",
        "id geneSymbol p q",
        "PAM50 na LumA Basal",
        "x1 TTN 1 NA",
        "x2 TTN 3 5",
        "x3 ESR1 7 8",
    ]
    path = tmp_path / "protein-v5.4.gct.gz"
    path.write_bytes(gzip.compress("\n".join(rows).replace(" ", "\t").encode()))
    assert read_table(path).to_dict("index") == {
        "p": {"TTN": 2, "ESR1": 7},
        "q": {"TTN": 5, "ESR1": 8},
    }


def test_a_mofa_model_gives_one_group(tmp_path):
    with h5py.File(tmp_path / "model.hdf5", "w") as model:
        model["samples/A"], model["features/RNA"] = ["A::p", "A::q"], ["COMP"]
        model["data/RNA/A"] = [[1.0], [2.0]]
    table = read_table(tmp_path / "model.hdf5", group="A", ids=".+::(.+)")
    assert table.to_dict() == {"COMP": {"p": 1, "q": 2}}


def test_transposed_text_selects_and_renames_features(tmp_path):
    (tmp_path / "rna.tsv").write_text("gene\tp\tq\nGE_A\t1\t2\nCLASS\t1\t0\nxGE_B\t3\t4\n")
    table = read_table(tmp_path / "rna.tsv", transpose=True, features="GE_(.+)")
    assert table.to_dict() == {"A": {"p": 1, "q": 2}}


def test_a_missing_or_unmatched_value_stays_missing():
    table = pd.DataFrame({"text": ["Alive at 24 months", "unknown", None]})
    status = derive_column(table, "text", replace={"Alive": "partial", "Alive.*": "alive"})
    assert status.fillna("missing").tolist() == ["alive", "missing", "missing"]
    labels = derive_column(table, "text", replace={"Alive.*": "alive", ".*": "other"})
    assert labels.fillna("missing").tolist() == ["alive", "other", "missing"]
    years = derive_column(table, "text", extract=r"(\d+) months", divisor=12)
    np.testing.assert_array_equal(years, [2, np.nan, np.nan])
