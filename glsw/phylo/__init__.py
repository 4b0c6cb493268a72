"""Bayesian phylogenetics of DNA, with the likelihood on the GPU.

Pickles of a Posterior name the modules of the classes that it holds, so those must not move.
"""
