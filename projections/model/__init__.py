"""Immutable values: quantities, roles, resources, attributes and events."""
