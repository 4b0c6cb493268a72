"""Writes the mapper's SAM records. The caller has made room for the longest that they can be."""

from typing import Any

from glsw.host.simd.vectors import Pointer, compiled, offset

_TAB, _STAR, _ZERO, _SPACE, _UNDERSCORE, _M = b"\t*0 _M"
_UNMAPPED_FLAG, _MINUS_FLAG, _SECONDARY_FLAG = 4, 16, 256
_UNIQUE_QUALITY = 60
# Up to eight characters in an integer, the first lowest.
_NO_MATE, _NM, _MD = (int.from_bytes(t, "little") for t in (b"\t*\t0\t0\t", b"\tNM:i:", b"\tMD:Z:"))


def write(
    count: int,
    name_starts: Pointer,  # in `text`. From here to `minus`, each has an entry for each line
    name_lengths: Pointer,
    starts: Pointer,
    lengths: Pointer,
    quality_starts: Pointer,  # negative if there are none
    ranks: Pointer,
    is_unique: Pointer,
    contigs: Pointer,  # negative for an unmapped read
    positions: Pointer,
    mismatches: Pointer,
    minus: Pointer,
    text: Pointer,
    genome: Pointer,
    contig_starts: Pointer,
    contig_names: Pointer,
    contig_name_starts: Pointer,
    spellings: Pointer,  # of each byte: in a name, as a base, and as the base's partner
    ending: Pointer,
    ending_length: int,
    out: Pointer,
    size: Pointer,
) -> None:
    at, bases = 0, offset(spellings, 256)
    for line in range(count):
        contig, length, is_minus = contigs[line], lengths[line], minus[line]
        at = _name(out, at, offset(text, name_starts[line]), name_lengths[line], spellings)
        if contig < 0:
            at = _word(out, _field(out, at, _UNMAPPED_FLAG), _TAB | _STAR << 8)
            at = _word(out, _field(out, _field(out, at, 0), 0), _TAB | _STAR << 8)
        else:
            at = _field(out, at, _MINUS_FLAG * is_minus + _SECONDARY_FLAG * (ranks[line] > 0))
            first, end = contig_name_starts[contig], contig_name_starts[contig + 1]
            at = _copy(out, _word(out, at, _TAB), offset(contig_names, first), end - first, 0)
            at = _field(out, at, positions[line] - contig_starts[contig] + 1)
            at = _field(out, at, _UNIQUE_QUALITY * is_unique[line])
            at = _word(out, _field(out, at, length), _M)
        at = _word(out, at, _NO_MATE)
        read, spelling = offset(out, at), offset(bases, 256 * is_minus)
        at = _copy(out, at, offset(text, starts[line]), length, is_minus)
        for place in range(length):
            read[place] = spelling[read[place]]
        at = _word(out, at, _TAB if length else _STAR | _TAB << 8)
        if length and quality_starts[line] >= 0:
            at = _copy(out, at, offset(text, quality_starts[line]), length, is_minus)
        else:
            at = _word(out, at, _STAR)
        if contig >= 0:
            at = _word(out, _number(out, _word(out, at, _NM), mismatches[line]), _MD)
            at = _differences(out, at, read, offset(genome, positions[line]), length, bases)
        at = _copy(out, at, ending, ending_length, 0)
    size[0] = at


@compiled
def _word(out: Pointer, at: int, characters: int) -> Any:
    while characters:
        out[at] = characters & 255
        at, characters = at + 1, characters >> 8
    return at


@compiled
def _number(out: Pointer, at: int, value: int) -> Any:
    end, power = at + 1, 10
    while power <= value:
        end, power = end + 1, power * 10
    for place in range(end - 1, at - 1, -1):
        out[place] = _ZERO + value % 10
        value //= 10
    return end


@compiled
def _field(out: Pointer, at: int, value: int) -> Any:
    out[at] = _TAB
    return _number(out, at + 1, value)


@compiled
def _copy(out: Pointer, at: int, source: Pointer, length: int, backwards: int) -> Any:
    first, step = (length - 1, -1) if backwards else (0, 1)
    for place in range(length):
        out[at + place] = source[first + step * place]
    return at + length


@compiled
def _name(out: Pointer, at: int, header: Pointer, most: int, spelling: Pointer) -> Any:
    length = 0
    while length < most and header[length] > _SPACE:
        out[at + length] = spelling[header[length]]
        length += 1
    if length == 0 or (length == 1 and out[at] == _STAR):
        out[at] = _UNDERSCORE
    return at + max(length, 1)


@compiled
def _differences(
    out: Pointer, at: int, read: Pointer, site: Pointer, length: int, bases: Pointer
) -> Any:
    """The MD tag: runs of matches, with the genome's base at each mismatch between them."""
    run = 0
    for place in range(length):
        base = bases[site[place]]
        if base == read[place]:
            run += 1
        else:
            at = _number(out, at, run)
            out[at] = base
            at, run = at + 1, 0
    return _number(out, at, run)
