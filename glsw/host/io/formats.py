"""Tell what a stream holds from its content, and parse it."""

import logging
import re
from collections.abc import Iterator
from itertools import chain

from glsw.errors import InputError
from glsw.host.io import letters
from glsw.host.io.archives import HEAD_BYTES, peek, unpacked
from glsw.host.io.decoding import binary_file_error, line_blocks
from glsw.host.io.entries import ENTRY_START, entries_as_fasta
from glsw.host.io.fasta import parse_fasta
from glsw.host.io.fastq import fastq_as_fasta
from glsw.host.io.made import copied_database
from glsw.host.io.made_database import SIGNATURE, MadeDatabase
from glsw.host.sequences import SequenceSet

BLAST_DATABASE = "a BLAST database. Export it as FASTA with 'blastdbcmd -entry all -db NAME'."
_SAVE_AS_TEXT = "Save the sequences as plain text in FASTA format."
_CONVERT = "Convert it to FASTA."

# Files that are given by mistake. Some of the text ones would pass for residues.
_OTHER_BINARY_FORMATS = {
    rb"PK\x03\x04.*(word/|xl/|\[Content_Types\]|opendocument)|\xd0\xcf\x11\xe0": (
        f"a Word, Excel or other office document. {_SAVE_AS_TEXT}"
    ),
    rb"PK(\x03\x04|\x05\x06)": "a zip archive. Unzip it and give the sequence file inside.",
    rb".{257}ustar(\x00|  \x00)": "a tar archive. Unpack it and give the sequence file inside.",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7-Zip or RAR archive. Unpack it and give the sequence file inside.",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or pipe it in from 'zstd -dc'.",
    rb"%PDF-": f"a PDF document. {_SAVE_AS_TEXT}",
    rb"BAM\x01|CRAM[\x01-\x04]": "BAM or CRAM. Convert it with 'samtools fasta'.",
    rb"\x43\x27\x41\x1a": "a 2bit genome. Convert it with twoBitToFa.",
    rb"ABIF\x00": "a sequencing trace. Export its base calls as FASTA.",
    rb"\x09\0\0\0\x0eSnapGene": "a SnapGene file. Export it as FASTA or GenBank.",
    rb"\0\0\0[\x04\x05]\0\0\0[\0\x01]": BLAST_DATABASE,
}
_OTHER_TEXT_FORMATS = {
    rb"\{\\rtf": f"a rich-text document. {_SAVE_AS_TEXT}",
    rb"(?i)<(!doctype|html|\?xml)": "a web page or XML. Download the sequences as FASTA.",
    rb"version \S+git-lfs": "a Git LFS pointer. Fetch the real file with 'git lfs pull'.",
    rb"@(HD\tVN|SQ\tSN):": "SAM. Convert it with 'samtools fasta'.",
    rb"CLUSTAL\b|MUSCLE \(": f"a Clustal alignment. {_CONVERT}",
    rb"# STOCKHOLM": f"a Stockholm alignment. {_CONVERT}",
    rb"(?i)#NEXUS": f"a NEXUS file. {_CONVERT}",
    rb"\d+[ \t]+\d+[ \t]*\n[ \t]*[A-Za-z_]": f"a PHYLIP alignment. {_CONVERT}",
    rb">(P1|F1|DL|DC|RL|RC);.*\n.*[^A-Z*\n-]": f"in PIR format. {_CONVERT}",
    rb"HEADER    |ATOM   ": "a PDB structure. Give its sequence as FASTA.",
    rb"##gff-version": "a GFF annotation. Give the FASTA file that it describes.",
}
_CONTENT_LINE = re.compile(rb"^[ \t]*([^;\s].*)", re.MULTILINE)
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x19]")


def parse(
    pieces: Iterator[bytes], source: str, bare_name: str
) -> MadeDatabase | Iterator[SequenceSet]:
    """A made database, or chunks of records, from the raw bytes of a file in any format."""
    head, pieces = peek(unpacked(pieces, source))
    if head.startswith(SIGNATURE):
        return copied_database(head, pieces, source)
    return parse_blocks(*text_blocks(head, pieces, source), source, bare_name)


def text_blocks(head: bytes, pieces: Iterator[bytes], source: str) -> tuple[bytes, Iterator[bytes]]:
    """The start of the content, and all the lines. Refuses files that are given by mistake."""
    if head.startswith(SIGNATURE):
        raise InputError(f"{source}: is a made database. Give FASTQ or FASTA here.")
    if not head:
        raise InputError(f"{source}: is empty. Give at least one sequence.")
    for signature, description in _OTHER_BINARY_FORMATS.items():
        if re.match(signature, head, re.DOTALL):
            raise InputError(f"{source}: is {description}")

    head, blocks = _first_content(line_blocks(pieces, source))
    for signature, description in _OTHER_TEXT_FORMATS.items():
        if re.match(signature, head):
            raise InputError(f"{source}: is {description}")
    return head, blocks


def parse_blocks(
    head: bytes, blocks: Iterator[bytes], source: str, bare_name: str, keep_empty: bool = False
) -> Iterator[SequenceSet]:
    if head.startswith(b">"):
        yield from parse_fasta(blocks, source, bare_name, keep_empty=keep_empty)
    elif _CONTROL_CHARACTER.search(head):
        raise binary_file_error(source)
    elif head.startswith(b"@"):
        yield from parse_fasta(fastq_as_fasta(blocks, source), source, bare_name)
    elif ENTRY_START.search(head.partition(b"\n>")[0]):
        fasta = entries_as_fasta(blocks, source)
        yield from parse_fasta(fasta, source, bare_name, number_lines=False)
    else:
        yield from parse_fasta(blocks, source, bare_name)
        _warn_of_uneven_lines(head, source)


def _first_content(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The start of what follows blank and comment lines, and the stream with it put back."""
    seen = b""
    for block in blocks:
        seen += block
        if len(seen) >= 16 * HEAD_BYTES:
            break
    content = _CONTENT_LINE.search(letters.with_plain_spaces(seen))
    head = seen[content.start(1) :][:HEAD_BYTES] if content else b""
    return head, chain([seen] if seen else [], blocks)


def _warn_of_uneven_lines(head: bytes, source: str) -> None:
    """A wrapped sequence has even lines; a list of peptides or a title without ">" has not."""
    lines = _CONTENT_LINE.findall(letters.with_plain_spaces(head))
    widths = [len(line.translate(None, letters.BLANKS)) for line in lines]
    widths = [width for width in widths if width]
    if widths and (len(set(widths[:-1])) > 1 or widths[-1] > widths[0]):
        logging.getLogger("glsw").warning(
            "%s: lines of uneven length with no header were read as one sequence. "
            "If they are several, give each a '>' header.",
            source,
        )
