"""Exact Smith-Waterman search on any GPU with OpenGL 3.3 or later."""
