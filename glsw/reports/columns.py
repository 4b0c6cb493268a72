"""The columns of BLAST's tabular formats."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glsw.host.hits import Hit
from glsw.host.io.text import escaped, printable
from glsw.reports.figures import bits_text, evalue_text, whole_percent

STANDARD_COLUMNS = (
    *("qseqid", "sseqid", "pident", "length", "mismatch", "gapopen"),
    *("qstart", "qend", "sstart", "send", "evalue", "bitscore"),
)


class Column(NamedTuple):
    label: str  # in format 7's "Fields" line, by which parsers know the column
    value: Callable[[Hit], object]
    needs_alignment: bool = False


def header_cell(text: str) -> str:
    """Table readers take a leading # for a comment, and read on from a leading quote."""
    text = printable(text)
    return escaped(text[0]) + text[1:] if text.startswith(("#", '"')) else text


def _query_id(hit: Hit) -> str:
    return header_cell(hit.query_id)


def _subject_id(hit: Hit) -> str:
    return header_cell(hit.subject_id)


def _subject_title(hit: Hit) -> str:
    return header_cell(hit.subject_title or hit.subject_id)


def _coverage(hit: Hit) -> int:
    return whole_percent(hit.query_end - hit.query_start + 1, hit.query_length)


def _subject_frame(hit: Hit) -> int:
    return -1 if hit.strand == "-" else 1


def _btop(hit: Hit) -> str:
    """The length of each run of identities, and the two letters of every other column."""
    query, subject = hit.aligned_query, hit.aligned_subject
    differs = np.frombuffer(query.encode(), np.uint8) != np.frombuffer(subject.encode(), np.uint8)
    parts, done = [], 0
    for column in np.flatnonzero(differs).tolist():
        parts.append(f"{column - done or ''}{query[column]}{subject[column]}")
        done = column + 1
    return f"{''.join(parts)}{len(query) - done or ''}"


SUBJECT_STRAND = Column("subject strand", lambda hit: "minus" if hit.strand == "-" else "plus")

COLUMNS = {
    "qseqid": Column("query id", _query_id),
    "qacc": Column("query acc.", _query_id),
    "qaccver": Column("query acc.ver", _query_id),
    "qlen": Column("query length", lambda hit: hit.query_length),
    "sseqid": Column("subject id", _subject_id),
    "sallseqid": Column("subject ids", _subject_id),
    "sacc": Column("subject acc.", _subject_id),
    "saccver": Column("subject acc.ver", _subject_id),
    "sallacc": Column("subject accs.", _subject_id),
    "slen": Column("subject length", lambda hit: hit.subject_length),
    "stitle": Column("subject title", _subject_title),
    "salltitles": Column("subject titles", _subject_title),
    "score": Column("score", lambda hit: hit.score),
    "bitscore": Column("bit score", lambda hit: bits_text(hit.bit_score)),
    "evalue": Column("evalue", lambda hit: evalue_text(hit.evalue)),
    "sstrand": SUBJECT_STRAND,
    "qframe": Column("query frame", lambda _: 1),
    "sframe": Column("sbjct frame", _subject_frame),
    "frames": Column("query/sbjct frames", lambda hit: f"1/{_subject_frame(hit)}"),
    "qstart": Column("q. start", lambda hit: hit.query_start, True),
    "qend": Column("q. end", lambda hit: hit.query_end, True),
    "sstart": Column("s. start", lambda hit: hit.subject_start, True),
    "send": Column("s. end", lambda hit: hit.subject_end, True),
    "length": Column("alignment length", lambda hit: hit.length, True),
    "nident": Column("identical", lambda hit: hit.identities, True),
    "pident": Column("% identity", lambda hit: f"{hit.identities / hit.length * 100:.3f}", True),
    "positive": Column("positives", lambda hit: hit.positives, True),
    "ppos": Column("% positives", lambda hit: f"{hit.positives / hit.length * 100:.2f}", True),
    "mismatch": Column("mismatches", lambda hit: hit.mismatches, True),
    "gaps": Column("gaps", lambda hit: hit.gaps, True),
    "gapopen": Column("gap opens", lambda hit: hit.gap_opens, True),
    # A subject has one alignment, so the two coverages are the same. Their labels are not
    # those of BLAST+ 2.12, which Bio.SearchIO refuses.
    "qcovhsp": Column("% hsp coverage", _coverage, True),
    "qcovs": Column("% subject coverage", _coverage, True),
    "qseq": Column("query seq", lambda hit: hit.aligned_query, True),
    "sseq": Column("subject seq", lambda hit: hit.aligned_subject, True),
    "btop": Column("BTOP", _btop, True),
}
