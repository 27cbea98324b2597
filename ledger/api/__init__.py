"""The requests, queries, replies and codes that the CLI, HTTP and the Python client share."""
