"""The one writer: it decides, commits, and only then answers."""
