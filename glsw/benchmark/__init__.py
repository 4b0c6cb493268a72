"""`glsw test`: the thesis benchmark, over a grid of lengths and numbers of sequences."""
