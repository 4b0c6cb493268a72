"""Vector code for the CPU, written in Numba. Only the process that compiles it imports Numba."""
