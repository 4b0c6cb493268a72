"""Sequences from files and from Python objects.

Bytes are unpacked (`archives`), cut into blocks of lines (`text`) and told apart (`formats`).
Every format is then rewritten as FASTA, so that one parser (`fasta`) cleans and checks them all.
A made database (`made`) needs no parsing.
"""

from glsw.host.io.files import read_chunks, read_sequences
from glsw.host.io.objects import as_sequences

__all__ = ["as_sequences", "read_chunks", "read_sequences"]
