"""The side of a pool that runs a search."""
