"""The CPU side: sequences, scoring, batches, scheduling, statistics and hits. No OpenGL."""
