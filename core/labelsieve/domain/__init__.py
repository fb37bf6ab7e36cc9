"""The records that every layer shares: classes, items, annotations, evidence and findings."""
