"""One driver per Smith-Waterman kernel, behind one protocol."""
