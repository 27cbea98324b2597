"""Kubernetes: its objects, counted as its scheduler counts them, from a dump or a live API server."""
