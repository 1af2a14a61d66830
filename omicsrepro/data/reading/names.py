"""Interpretation of column names and sample ids."""

import re
from collections.abc import Iterable
from itertools import combinations_with_replacement
from typing import NamedTuple

from omicsrepro.data.reading.cells import fold_case
from omicsrepro.errors import build_unknown_name_error

_PERSON = "patient|case|subject|participant|donor|individual|person|proband"
_ID = "id|barcode|no|nr|num|number|code|identifier|name|uuid"
_PATIENT_COLUMN = re.compile(
    rf"(bcr )?({_PERSON})s?( ch\d)?"
    rf"|(.* )?({_PERSON}|pat|pt|u?subj)s? ?(submitter )?({_ID})( ch\d)?"
    r"|pid|mrn|target usi"
)
_ID_COLUMN = re.compile(r"(bcr )?sample( ?(id|name))?|(.* )?(id|uuid|barcode|identifier)( ch\d)?")
ENDPOINTS = "os|dfs|pfs|dss|rfs|efs|pfi|dfi|dmfs|drfs|lrfs|mfs|bcss|ttp|tte"
_MEASURE = "status|stat|time|months?|mos?|days?|years?|yrs?|event|unit|cens"
_FOLLOW_UP_COLUMN = re.compile(
    rf"\b({ENDPOINTS})({_MEASURE})?\d*\b|\b(fu|surv) ?({_MEASURE})|surviv|vital ?stat|death|deceas"
    r"|\b(dead|died|alive|living|cens|cnsr|events?)\b|mortalit|follow ?up|censor|outcome"
    r"|last ?(\w+ )?(contact|seen|visit|known)|recur|relaps|progress(ion|ed)"
    r"|(disease|tumou?r|event|metastasis) ?free|(tumou?r|cancer|neoplasm) ?status"
    r"|\b(time|days|months|years) ?(to|until) (?!birth|diagnos|initial|collect|sample|consent)"
)
_BASELINE_COLUMN = re.compile(r"\b(score|risk|history|prior|previous)\b")
_CLINICAL_COLUMN = re.compile(
    r"\b(age|sex|gender|race|ethnicity|stage|grade|status|label|response|bmi|height|weight|size"
    r"|(year|month|day)s?|date|visit|time ?(point)?|dose|cycles?|nodes?|ecog|gleason|icd|smok\w*"
    r"|(diagnos|histolog|patholog|demograph|exposure|treatment|therap|histor)\w*"
    r"|morphology|site|hospital|cent(er|re)|batch|plate|study|project)\b"
)
# Stricter than _FOLLOW_UP_COLUMN, because gene sets have names such as CELL_DEATH.
CLINICAL_FEATURE_PATTERN = (
    (
        rf"os|({ENDPOINTS}|.*survival|.*free|follow up|vital) ({_MEASURE})\)?"
        r"|(time|days|months) to .+"
        rf"|overall survival|censor(ed|ship)?|({_PERSON}|sample) id|id|status|outcome|label"
    )
    .replace(" ", "[ ._(-]{0,2}")
    .replace("mos?|", "")
)
FEATURE_NAME_COLUMN = re.compile(
    r"((hugo|hgnc) ?symbol|gene|symbol|feature|assay|analyte|probe|protein|metabolite|marker)s?"
    r"( ?(symbol|name|id)s?)?"
)
SUMMARY_PATTERN = r"(?i)__.*|N_(unmapped|multimapping|noFeature|ambiguous)|(grand )?totals?|sum"
DECOY_COLUMN = re.compile(r"reverse|decoy|(potential )?contaminant|only identified by site")
_FEATURE_ANNOTATION_COLUMN = re.compile(
    rf"{FEATURE_NAME_COLUMN.pattern}|{DECOY_COLUMN.pattern}|(hugo|hgnc|gene) ?(name|id|type)s?"
    r"|entrez( ?gene)?( ?id)?|locus id|cytoband|name|description|transcript id|url|strand|length"
    r"|chr|chrom|chromosome|(chrom )?(start|end)|entity stable id|composite element ref"
)

_BARCODE = re.compile(
    r"(TCGA[-._][A-Z0-9]{2}[-._][A-Z0-9]{4}|TARGET[-._]\d\d[-._][A-Z0-9]{6})"
    r"(?:[-._](\d\d)[A-Z]?(?:[-._][A-Z0-9.]+)*)?",
    re.IGNORECASE,
)
EMBEDDED_BARCODE = re.compile(
    r"(?:TCGA-\w\w-\w{4}|TARGET-\d\d-\w{6})(?:-\d\d[A-Z]?(?:-[A-Z0-9]+)*)?"
)
_PLAIN_NAME = re.compile(r"(?!x|tcga|target)[a-z][\w.]*", re.IGNORECASE | re.ASCII)

# The sample type codes of TCGA and TARGET barcodes.
PRIMARY_SAMPLE_TYPES = (1, 3, 9)
NORMAL_SAMPLE_TYPES = range(10, 30)
MODEL_SAMPLE_TYPES = range(50, 100)  # Cell lines, xenografts and organoids.
_SAMPLE_TYPE_PATTERNS = {
    11: r"\bnormal\b(?! like)",
    60: r"xenograft|\bpdx\b|cell line|organoid|cancer model",
    6: r"metasta",
    2: r"recur|relaps",
    1: r"primary|tumou?r",
}


def normalize_name(name: str) -> str:
    """Return the lower-case words of ``name``: ``OS_STATUS`` and ``osStatus`` are equal."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", fold_case(name)))


def find_name(kind: str, name: str, valid_names: Iterable[str]) -> str:
    """Return the valid name that equals ``name``, ignoring case and punctuation if necessary."""
    valid_names = list(valid_names)
    for normalize in (str, fold_case, normalize_name):
        matches = [valid for valid in valid_names if normalize(valid) == normalize(name)]
        if len(matches) == 1:
            return matches[0]
    raise build_unknown_name_error(kind, name, valid_names)


def is_patient_column(name: str) -> bool:
    return bool(_PATIENT_COLUMN.fullmatch(normalize_name(name)))


def is_id_column(name: str) -> bool:
    return is_patient_column(name) or bool(_ID_COLUMN.fullmatch(normalize_name(name)))


def is_follow_up_column(name: str) -> bool:
    words = normalize_name(name)
    return bool(_FOLLOW_UP_COLUMN.search(words)) and not _BASELINE_COLUMN.search(words)


def is_survival_time_column(name: str) -> bool:
    """Return whether ``name`` is that of a time to an event, which may be censored."""
    has_time_word = re.search(r"time|day|week|month|year|surviv", normalize_name(name))
    is_endpoint = re.fullmatch(ENDPOINTS, normalize_name(name))
    return is_follow_up_column(name) and bool(has_time_word or is_endpoint)


def is_clinical_column(name: str) -> bool:
    return is_follow_up_column(name) or bool(_CLINICAL_COLUMN.search(normalize_name(name)))


def is_feature_annotation(name: str) -> bool:
    return bool(_FEATURE_ANNOTATION_COLUMN.fullmatch(normalize_name(name)))


def is_unnamed_column(name: str) -> bool:
    return bool(re.fullmatch(r"|unnamed \d+|index|x|1|v1", normalize_name(name)))


class SampleId(NamedTuple):
    key: str
    """A barcode's patient, or any other id with its case folded."""
    sample_type: int | None
    is_barcode: bool


def parse_sample_id(text: str) -> SampleId:
    match = _BARCODE.fullmatch(text.strip())
    if not match:
        return SampleId(fold_case(text), None, False)
    patient = re.sub("[._]", "-", match[1].upper())
    return SampleId(patient, int(match[2]) if match[2] else None, True)


def infer_sample_type(description: str) -> int | None:
    """Return the sample type code of a description such as ``Solid Tissue Normal``."""
    words, patterns = normalize_name(description), _SAMPLE_TYPE_PATTERNS
    return next((code for code in patterns if re.search(patterns[code], words)), None)


def normalize_id(text: str) -> str:
    """Return a key that is invariant to Excel's and R's edits: zeros, an X prefix, dots."""
    if _PLAIN_NAME.fullmatch(text):  # Fast path for gene names.
        return text.lower()
    key = re.sub(r"^x(?=\d)", "", re.sub(r"^(\d+)\.0+$", r"\1", parse_sample_id(text).key))
    return re.sub(r"[^\w]", ".", key.lstrip("0") or key)


def count_shared_ids(cells: Iterable[str], normalized_ids: set[str]) -> int:
    return len(normalized_ids.intersection(map(normalize_id, set(cells))))


def extract_id(name: str, normalized_ids: set[str]) -> str | None:
    """Return the longest known id in ``name``, such as ``P01`` in ``aligned/P01.sorted.bam``."""
    if normalize_id(name) in normalized_ids:
        return name
    if name.isalnum():
        return None
    tokens = list(re.finditer(r"[^\W_]+", name))[:20]
    parts = [name[a.start() : b.end()] for a, b in combinations_with_replacement(tokens, 2)]
    # A number alone is too likely to match by chance, unless it is a file's stem.
    parts = [part for part in parts if re.search("[A-Za-z]", part)]
    parts += re.findall(r"(?:^|[/\\])(\d+)\.[A-Za-z][\w.]*$", name)
    return max((p for p in parts if normalize_id(p) in normalized_ids), key=len, default=None)
