"""The one search that every command, device and pool runs."""

from collections.abc import Generator

from glsw.search.prepare import batches, prepare
from glsw.search.rank import HitTable, rank
from glsw.search.refine import refine
from glsw.search.request import Search
from glsw.search.scan import Hardware
from glsw.search.select import select, thresholds
from glsw.threads import ahead, in_background


def run(search: Search, hardware: Hardware) -> Generator[HitTable, None, None]:
    """A table for each batch of queries, in order. Later batches go on while one is written."""
    with hardware.backend(search) as backend:

        def hits_of(queries: range) -> HitTable:
            batch = prepare(search, queries)
            scores = backend.scan(batch, thresholds(search, batch))
            chosen = select(search, batch, scores)
            found, paths = refine(search, batch, chosen, backend)
            return rank(search, batch, scores, found, paths)

        yield from ahead(in_background, hits_of, batches(search, backend.batch_rows), backend.depth)
