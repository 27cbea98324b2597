"""Foreign documents and streams, turned into observations."""
