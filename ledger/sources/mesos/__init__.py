"""Mesos: its agent flags, checkpoints and master API."""
