"""How the log is kept: codec, hash chain, databases and snapshots. The only importer of eventsourcing."""
