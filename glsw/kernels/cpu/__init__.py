"""The engine for machines with no GPU, and the aligner for what a GPU leaves."""
