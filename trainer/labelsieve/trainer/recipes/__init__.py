"""The ways from examples to a classifier: SRR and HVL as published, and `fast`."""
