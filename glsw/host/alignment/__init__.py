"""Alignments on the CPU."""
