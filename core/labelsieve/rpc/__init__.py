"""Serving and calling gRPC, written once for every service."""
