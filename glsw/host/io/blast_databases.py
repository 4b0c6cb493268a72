"""A database of BLAST's, as the FASTA that its `blastdbcmd` gives."""

import glob
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from glsw.errors import InputError
from glsw.host.io.limits import BLOCK_BYTES

_KINDS = {"p": "prot", "n": "nucl"}
_PARTS = "al", "in", "sq", "hr", "db"  # an alias file comes first, since it lists the volumes


def index_file(name: str, kinds: str = "pn") -> str | None:
    """BLAST names a database by the stem that its files share. One of those files will do too."""
    stem, suffix = os.path.splitext(name)
    if suffix[1:2] in tuple(kinds) and suffix[2:] in _PARTS and os.path.isfile(name):
        name, kinds = stem, suffix[1]
    files = (f"{name}.{kind}{part}" for kind in kinds for part in _PARTS[:2])
    return next(filter(os.path.isfile, files), None)


def is_blast_database(name: str) -> bool:
    """Not where the name is also that of the FASTA file which it was made from."""
    index = index_file(name)
    return index is not None and not (os.path.isfile(name) and index[:-4] == name)


def database_files(name: str) -> list[str]:
    index = index_file(name)
    if not index:
        return []
    stem, kind = glob.escape(index[:-4]), index[-3]
    patterns = stem, f"{stem}.{kind}??", f"{stem}.[0-9]*.{kind}??"  # the first is its FASTA file
    files = (file for pattern in patterns for file in glob.glob(pattern))
    return [file for file in files if not file.endswith((".png", ".pdf"))]


@contextmanager
def exported(name: str, source: str) -> Iterator[Iterator[bytes]]:
    if not (program := shutil.which("blastdbcmd")):
        raise InputError(
            f"{source}: is a BLAST database, and reading one needs blastdbcmd, which is not on the "
            "PATH. Install BLAST+, or give the FASTA file that the database was made from."
        )
    stem, suffix = os.path.splitext(os.path.abspath(index_file(name) or name))
    # BLAST would take a space for the end of a name.
    command = [program, "-db", f'"{stem}"', "-dbtype", _KINDS[suffix[1]], "-entry", "all"]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as child,
    ):

        def pieces() -> Iterator[bytes]:
            while child.stdout and (piece := child.stdout.read(BLOCK_BYTES)):
                yield piece
            if child.wait():
                errors.seek(0)
                reason = " ".join(errors.read(1000).decode(errors="replace").split())
                raise InputError(
                    f"{source}: blastdbcmd cannot read it ({reason}). "
                    "Make it again, or give the FASTA file."
                )

        try:
            yield pieces()
        finally:
            child.kill()
