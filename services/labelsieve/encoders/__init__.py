"""Pixels and texts to embeddings: towers, engines and the GPU path."""
