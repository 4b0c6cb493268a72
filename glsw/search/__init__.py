"""A search from queries to ranked hits. `pipeline` shows the stages, and each has a file."""
