"""What the user already has: embeddings, and ranked lists."""
