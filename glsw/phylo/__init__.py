"""Bayesian phylogenetics of DNA, with the likelihood on the GPU."""
