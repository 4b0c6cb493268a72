"""Alignments and trees in; samples, checkpoints and pictures out."""
