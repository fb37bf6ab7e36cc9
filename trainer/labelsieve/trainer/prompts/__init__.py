"""CLIP's text tower, and the prompt contexts that are learned through it."""
