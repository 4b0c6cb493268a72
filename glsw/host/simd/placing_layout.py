"""What the mapper and its compiled comparison both have to know."""

TILE_WORDS = 64  # of anchors, whose windows then stay in the processor's nearest cache
TILE_SITES = 32 * TILE_WORDS
LEAST_ROOM = TILE_SITES  # for hits: one read can fit at every site of a tile
HIT_FIELDS = 3  # read, mismatches, start
