"""Lays subjects and queries end to end, as wavefront.comp reads them; it defines the words."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from glsw.host.scheduling.batches import longest_first
from glsw.host.scoring.profiles import Profiles
from glsw.host.sequences import Indices, offsets_of, spans

MARGIN_WORDS = 64  # lanes read ahead of a segment and behind it

SEGMENT = np.dtype(
    [
        (name, np.uint32)
        for name in (
            "first_word",
            "word_count",
            "first_bundle",
            "link",
            "link_count",
            "first_carry",
        )
    ]
)

_SEGMENTS_WANTED = 4096  # several times what the largest GPU runs at once
# A pass ends when its last segment does, so the last ones are made short.
_SHORT_SHARE = 0.1
_SHORT_DIVISOR = 4


@dataclass(frozen=True, eq=False)
class Tracks:
    order: Indices  # the piece in each slot
    first_words: Indices  # of each bundle, and the end of the last
    segments: NDArray[np.void]  # by link, the latest first
    carry_count: int

    @classmethod
    def of(cls, lengths: Indices, bundle_size: int, segment_words: tuple[int, int]) -> "Tracks":
        """`segment_words` holds the least and the most that a segment should be given."""
        order = longest_first(lengths)
        first_words = MARGIN_WORDS + offsets_of((lengths[order[::bundle_size]] + 1) // 2)
        words = int(np.clip(first_words[-1] // _SEGMENTS_WANTED, *segment_words))
        segments, carry_count = _segments(first_words, words)
        return cls(order, first_words, segments, carry_count)

    @property
    def bundle_count(self) -> int:
        return len(self.first_words) - 1

    @property
    def words_per_track(self) -> int:
        return int(self.first_words[-1]) + MARGIN_WORDS

    def passes(self, strip_count: int) -> list[tuple[int, int]]:
        """The range of segments in each pass. Link k of a chain runs strip s in pass k + s."""
        negated = -self.segments["link"].astype(np.int64)
        numbers = np.arange(strip_count - negated[0])
        starts = np.searchsorted(negated, -numbers, side="left")
        stops = np.searchsorted(negated, strip_count - 1 - numbers, side="right")
        return list(zip(starts.tolist(), stops.tolist(), strict=True))


def _segments(first_words: Indices, words: int) -> tuple[NDArray[np.void], int]:
    rows: list[tuple[int, ...]] = []
    bundle = carry_count = 0
    short_from = first_words[-1] * (1 - _SHORT_SHARE)
    while bundle < len(first_words) - 1:
        start = int(first_words[bundle])
        aim = words if start < short_from else words // _SHORT_DIVISOR
        following = max(bundle + 1, int(first_words.searchsorted(start + aim, side="right")) - 1)
        count = int(first_words[following]) - start
        links = -(-count // words)
        for link in range(links):
            begin, end = count * link // links, count * (link + 1) // links
            rows.append((start + begin, end - begin, bundle, link, links, carry_count))
        carry_count += links if links > 1 else 0
        bundle = following
    segments = np.array(rows, SEGMENT)
    return segments[np.argsort(-segments["link"].astype(np.int64), kind="stable")], carry_count


def lay_profiles(profiles: Profiles, lanes: int, rows: int) -> tuple[Indices, NDArray[np.uint32]]:
    """Table rows as [strip, lane, row], and each lane's note. A profile starts on a new lane."""
    lane_counts = -(-profiles.lengths // rows)
    first_lanes = offsets_of(lane_counts)
    strip_count = -(-int(first_lanes[-1]) // lanes)
    laid = np.full(strip_count * lanes * rows, profiles.costs.padding_row)
    laid[spans(first_lanes[:-1] * rows, profiles.lengths)] = profiles.rows
    notes = np.zeros(strip_count * lanes + 1, np.uint32)
    notes[: first_lanes[-1]] = np.repeat(2 * np.arange(len(profiles)) + 1, lane_counts)
    notes[first_lanes[:-1]] -= 1
    return laid.reshape(strip_count, lanes, rows), notes
