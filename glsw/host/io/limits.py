"""Sizes. The maxima lie far above real use; they stop endless or absurd input."""

# Large enough to hide the cost of NumPy's calls, small enough to stay in the processor's cache.
BLOCK_BYTES = 2**20
# Short input is parsed before threads would have started. Three keep the caller busy.
BLOCKS_BEFORE_THREADS = 4
MAX_THREADS = 3
# An array that outgrows this moves to a reservation of SPILL_BYTES.
RESERVE_BYTES = 4 * 2**20
# An array that outgrows this moves to a temporary file.
SPILL_BYTES = 512 * 2**20
QUERY_SPILL_BYTES = 32 * 2**20  # they are needed only a batch at a time

MAX_RESIDUES = 2**31 - 1  # in one sequence, so that a position fits a signed 32-bit integer
MAX_HEADER_BYTES = 2**20
MAX_BLANK_BYTES = 64 * 2**20  # white space in a row
MAX_FASTQ_LINE_BYTES = 256 * 2**20
MAX_ENTRY_BYTES = 2**31 - 1  # one GenBank, EMBL or Swiss-Prot entry, which Biopython reads whole
MAX_COMPRESSION_LAYERS = 3
