"""Archives, and downloads from a loopback server with the documented layouts."""

import gzip
import io
import tarfile

import pandas as pd
import pytest

from omicsrepro import filesystem
from omicsrepro.data.reading import check, open_cohort, read_cohort
from omicsrepro.data.reading.sources import BASE_URLS, RECIPES
from omicsrepro.errors import OmicsReproError


def build_archive(files, links=()):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
        for name in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, ".."
            archive.addfile(member)
    return content.getvalue()


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


@pytest.fixture
def tarball(portal_files):
    files = {f"toy/{name}": text for name, text in portal_files.items()}
    return build_archive(files | {"._toy": "junk", "toy/._meta_b.txt": "junk"})


@pytest.fixture
def study_server(server, monkeypatch, tarball):
    for variable in BASE_URLS:
        monkeypatch.setenv(variable, server.url)
    for study in ["toy", "blca_tcga_pan_can_atlas_2018", "brca_tcga_pub2015"]:
        server.files[f"/{study}.tar.gz"] = tarball
    for project, prefix in {"TCGA-BRCA": "TCGA-AA-000", "TARGET-OS": "TARGET-40-PANZZ"}.items():
        samples = pd.Index([f"{prefix}{number}-01A" for number in range(10)], name="sample")
        clinical = dict.fromkeys(RECIPES["combine"].settings["clinical"], "a") | {
            "gender.demographic": ["male"] + ["female"] * 9,
            "race.demographic": ["white", "black or african american"] * 5,
            "vital_status.demographic": ["Dead", "Alive"] * 5,
        }
        matrix = pd.DataFrame(1.5, ["ENSG1.2", "ENSG1.2_PAR_Y", "N_unmapped"], samples)
        tables = {
            "clinical": pd.DataFrame(clinical, samples),
            "survival": pd.DataFrame({"OS.time": [90, 2000] * 5, "OS": [1, 0] * 5}, samples),
            "star_tpm": matrix.rename_axis("Ensembl_ID"),
            "methylation450": matrix.rename_axis("Composite Element REF"),
        }
        for kind, table in tables.items():
            text = table.to_csv(sep="\t").encode()
            server.files[f"/{project}.{kind}.tsv.gz"] = gzip.compress(text)
    return server


@pytest.mark.parametrize(
    ("recipe", "patients", "positives", "layers"),
    [
        ("combine", 9, 4, {"rna", "methylation", "clinical"}),
        ("ae-gan-blca", 8, 4, {"rna", "methylation"}),
        ("ae-gan-brca", 8, 4, {"rna", "methylation"}),
        ("ecnn-svm", 10, 5, {"rna", "methylation"}),
    ],
)
def test_recipe_downloads_once_and_reopens_offline(
    study_server, monkeypatch, recipe, patients, positives, layers
):
    cohort = open_cohort(f"recipe:{recipe}")
    assert (len(cohort), cohort.outcome.sum(), set(cohort.layers)) == (patients, positives, layers)
    monkeypatch.setenv("OMICSREPRO_OFFLINE", "1")
    reopened = open_cohort(f"recipe:{recipe}")
    assert (reopened.fingerprint(), reopened.notes) == (cohort.fingerprint(), cohort.notes)


def test_reads_xena_gdc_hub(study_server):
    cohort = read_cohort("xena:TARGET-OS", "OS")
    assert list(cohort.layers["rna"]) == ["ENSG1.2", "ENSG1.2_PAR_Y"]
    assert (cohort.scales["rna"], cohort.layers["rna"].iloc[0, 0]) == ("log2", 1.5)
    assert "Xena has no cna table for TARGET-OS." in cohort.notes
    with pytest.raises(OmicsReproError, match="404"):
        read_cohort("xena:TARGET-OS", "OS", layers="cna")


def test_reads_xena_tcga_hub(study_server):
    def get_table(kind):
        return study_server.files[f"/TCGA-BRCA.{kind}.tsv.gz"]

    study_server.files |= {
        "/TCGA.BRCA.sampleMap/BRCA_clinicalMatrix": gzip.decompress(get_table("clinical")),
        "/survival/BRCA_survival.txt": gzip.decompress(get_table("survival")),
        "/TCGA.BRCA.sampleMap/HiSeqV2.gz": get_table("star_tpm"),
    }
    cohort = read_cohort("xena:TCGA.BRCA", "OS", horizon=365)
    assert (cohort.outcome.tolist(), cohort.scales) == ([1, 0] * 5, {"rna": "log2"})


@pytest.mark.parametrize(
    ("source", "layer", "url_path", "scale"),
    [
        ("TCGA-BRCA", "mirna", "TCGA-BRCA.mirna.tsv.gz", "log2"),
        ("TCGA-BRCA", "methylation27", "TCGA-BRCA.methylation27.tsv.gz", "other"),
        ("TCGA.BRCA", "mirna", "TCGA.BRCA.sampleMap/miRNA_HiSeq_gene.gz", "log2"),
        ("TCGA.BRCA", "methylation", "TCGA.BRCA.sampleMap/HumanMethylation27.gz", "other"),
        (
            "TCGA.BRCA",
            "cna",
            "TCGA.BRCA.sampleMap/Gistic2_CopyNumber_Gistic2_all_thresholded.by_genes.gz",
            "other",
        ),
    ],
)
def test_reads_named_xena_layer(study_server, source, layer, url_path, scale):
    files = study_server.files
    files[f"/{url_path}"] = files["/TCGA-BRCA.star_tpm.tsv.gz"]
    clinical = gzip.decompress(files["/TCGA-BRCA.clinical.tsv.gz"])
    files["/TCGA.BRCA.sampleMap/BRCA_clinicalMatrix"] = clinical
    cohort = read_cohort(f"xena:{source}", "vital_status.demographic", "dead", layers=layer)
    assert (len(cohort), cohort.scales) == (10, {layer: scale})


def test_xena_methylation_uses_platform_with_more_samples(study_server):
    files = study_server.files
    content = files["/TCGA-BRCA.methylation27.tsv.gz"] = files["/TCGA-BRCA.methylation450.tsv.gz"]
    subset = pd.read_csv(io.BytesIO(content), sep="\t", compression="gzip").iloc[:, :7]
    files["/TCGA-BRCA.methylation450.tsv.gz"] = gzip.compress(subset.to_csv(index=False).encode())
    assert len(read_cohort("xena:TCGA-BRCA", "OS")) == 10
    assert len(read_cohort("xena:TCGA-BRCA", "OS", layers="methylation450")) == 6


def test_download_retries_after_truncation_and_503(study_server):
    study_server.faults = ["cut", 503]
    assert "8 patients" in check("cbioportal:toy")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(404, "404"), (503, "503"), ("cut", "no whole"), ("crc", "checksum"), ("page", "web page")],
)
def test_failed_download_leaves_no_file(study_server, tarball, data_directory, fault, cause):
    corrupt_bodies = {
        "crc": tarball[:-8] + bytes(4) + tarball[-4:],
        "page": b"<html>Sign in</html>",
    }
    if fault in corrupt_bodies:
        study_server.files["/toy.tar.gz"] = corrupt_bodies[fault]
    else:
        study_server.faults = [fault] * 9
    with pytest.raises(OmicsReproError, match=cause):
        check("cbioportal:toy")
    assert not list_files(data_directory)


@pytest.mark.parametrize("source", ["cbioportal:../toy", "xena:", "xena:a/b", "recipe:combin"])
def test_invalid_study_name_sends_no_request(study_server, source):
    with pytest.raises(OmicsReproError, match=r"not a valid study name|Did you mean 'combine'"):
        check(source)
    assert not study_server.requested_paths


def test_offline_mode_sends_no_request(study_server, monkeypatch):
    monkeypatch.setenv("OMICSREPRO_OFFLINE", "1")
    with pytest.raises(OmicsReproError, match=r"OMICSREPRO_OFFLINE.*cbioportal.toy\.tar\.gz"):
        check("cbioportal:toy")
    assert not study_server.requested_paths


@pytest.mark.parametrize("kind", ["up", "absolute", "link", "cut", "large"])
def test_invalid_archive_leaves_no_file(tmp_path, tarball, monkeypatch, kind):
    content = {
        "up": build_archive({"a.txt": "x", "../../../../escaped.txt": "x"}),
        "absolute": build_archive({str(tmp_path / "escaped.txt"): "x"}),
        "link": build_archive({"a.txt": "x"}, links=["out"]),
        "cut": tarball[:-40],
        "large": build_archive({"a.txt": "x" * 100_001}),
    }
    monkeypatch.setattr(filesystem, "MAX_ARCHIVE_BYTES", 100_000)
    path = tmp_path / "study.tar.gz"
    path.write_bytes(content[kind])
    with pytest.raises(OmicsReproError, match=r"study\.tar\.gz"):
        check(path)
    assert list_files(tmp_path) == [path]
