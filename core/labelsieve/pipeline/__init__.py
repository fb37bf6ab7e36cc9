"""Embedding, auditing and rescoring through the services, for every caller."""
