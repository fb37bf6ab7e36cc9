"""What a recipe learns from: examples, their embeddings, and soft labels."""
