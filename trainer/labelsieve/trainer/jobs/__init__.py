"""Tuning jobs: the service, its queue, and the worker that takes one job to its end."""
