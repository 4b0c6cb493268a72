"""Lays subjects and queries end to end, as wavefront.comp reads them; it defines the words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glsw.host.scheduling.batches import longest_first
from glsw.host.scoring.profiles import Profiles, Rows
from glsw.host.sequences import Indices, distinct, offsets_of, spans

MARGIN_WORDS = 64  # lanes read ahead of a segment and behind it

_SEGMENTS_WANTED = 4096  # several times what the largest GPU runs at once
_SEGMENTS_AT_ONCE = 1400
# A pass ends when its last segment does, so the last ones are made short.
_SHORT_SHARE = 0.1
_SHORT_DIVISOR = 4


@dataclass(frozen=True, eq=False)
class Tracks:
    order: Indices  # the piece in each slot
    first_words: Indices  # of each bundle, and the end of the last

    @classmethod
    def of(cls, lengths: Indices, bundle_size: int) -> "Tracks":
        order = longest_first(lengths)
        return cls(order, MARGIN_WORDS + offsets_of((lengths[order[::bundle_size]] + 1) // 2))

    @property
    def bundle_count(self) -> int:
        return len(self.first_words) - 1

    @property
    def words_per_track(self) -> int:
        return int(self.first_words[-1]) + MARGIN_WORDS

    def segments(self, streams: int, least: int, most: int) -> "Segments":
        """Short enough to share out evenly. A bundle is cut only if a pass would wait for it."""
        first_words, total = self.first_words, self.words_per_track * streams
        usual, longest = (
            min(max(total // count, least), most) for count in (_SEGMENTS_WANTED, _SEGMENTS_AT_ONCE)
        )
        starts, is_late = first_words[:-1], first_words[:-1] > first_words[-1] * (1 - _SHORT_SHARE)
        stretch = np.where(is_late, -(starts // max(usual // _SHORT_DIVISOR, 1)), starts // usual)
        bundles = np.flatnonzero(np.diff(stretch, prepend=0.5))
        counts = np.diff(first_words[np.append(bundles, self.bundle_count)])
        # Only a chain's last link may end a bundle, so one that is to be cut holds no other.
        is_crowded = counts > longest
        crowds = np.diff(bundles, append=self.bundle_count)[is_crowded]
        bundles = distinct(np.append(bundles, spans(bundles[is_crowded], crowds)))
        counts = np.diff(first_words[np.append(bundles, self.bundle_count)])
        links = -(-counts // longest)
        carries = offsets_of(np.where(links > 1, links, 0))
        chain, link = np.repeat(np.arange(len(links)), links), spans(0 * links, links)
        begins, ends = (counts[chain] * (link + n) // links[chain] for n in (0, 1))
        places = first_words[bundles[chain]] + begins, ends - begins, bundles[chain]
        table = np.stack([*places, link, links[chain], carries[chain]], axis=1).astype(np.uint32)
        return Segments(table[np.argsort(-link, kind="stable")], int(carries[-1]))


class Segments(NamedTuple):
    table: NDArray[np.uint32]  # of wavefront.comp's Segment; by link, the latest first
    carry_count: int

    @property
    def word_counts(self) -> Indices:
        return self.table[:, 1].astype(np.int64)

    def passes(self, strip_counts: Indices) -> Iterator[tuple[int, int, int]]:
        """Each one's range of segments, and its streams. Link k runs strip s in pass k + s."""
        negated, longest = -self.table[:, 3].astype(np.int64), int(strip_counts[0])
        numbers = np.arange(longest - negated[0])
        starts = np.searchsorted(negated, -numbers, side="left")
        stops = np.searchsorted(negated, longest - 1 - numbers, side="right")
        streams = np.searchsorted(-strip_counts, -(numbers + negated[starts]), side="left")
        return zip(starts.tolist(), stops.tolist(), streams.tolist(), strict=True)


class Strips(NamedTuple):
    rows: Rows  # of the table, as [strip, lane, row]
    strip_counts: Indices  # of each stream, the longest first
    notes: NDArray[np.uint32]  # wavefront.comp's Lanes

    @classmethod
    def of(cls, profiles: Profiles, lanes: int, rows: int, streams: int) -> "Strips":
        """A profile starts on a new lane, and a stream, of which there may be fewer, on a strip."""
        lane_counts = -(-profiles.lengths // rows)
        ends = offsets_of(lane_counts)
        shares = (ends[:-1] + lane_counts // 2) * streams // ends[-1]
        _, firsts, stream_of = np.unique(shares, return_index=True, return_inverse=True)
        strip_counts = -(-np.add.reduceat(lane_counts, firsts) // lanes)
        first_strips = offsets_of(strip_counts)
        first_lanes = ends[:-1] + (first_strips[:-1] * lanes - ends[firsts])[stream_of]
        padding, lane_total = profiles.costs.padding_row, int(first_strips[-1]) * lanes
        laid = np.full(lane_total * rows, padding, np.min_scalar_type(padding))
        laid[spans(first_lanes * rows, profiles.lengths)] = profiles.rows
        notes = np.zeros(lane_total + 1, np.int64)
        notes[spans(first_lanes, lane_counts)] = np.repeat(
            2 * np.arange(len(profiles)) + 1, lane_counts
        )
        notes[first_lanes] -= 1
        order = np.argsort(-strip_counts, kind="stable")
        heads = np.stack([first_strips[order], strip_counts[order]], axis=1)
        every = np.append(heads, notes).astype(np.uint32)
        return cls(laid.reshape(-1, lanes, rows), strip_counts[order], every)
