"""A synthetic week of a small cluster, written through the real rules."""
