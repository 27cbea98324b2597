"""The daemon: the one writer behind HTTP, with its followers and metrics."""
