"""What Python and the compiled pruning both have to know."""

PATTERNS = 32  # in a block
TILE = 5 * PATTERNS
SCALE_BITS = 128

# Where a model's numbers are. The right eigenvectors come first.
LEFT, EIGENVALUES, PINV, RATES, FREQUENCIES, MODEL_SIZE = 12, 24, 27, 28, 32, 36
