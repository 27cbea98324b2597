"""Answers to queries, from any ledger that can be read: with a daemon or without."""
