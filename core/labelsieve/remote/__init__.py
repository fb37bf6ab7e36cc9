"""Callers of the services, which take and return arrays."""
