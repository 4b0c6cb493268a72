"""OpenGL alone: contexts, limits, memory, fences and shader loading. No biology."""
