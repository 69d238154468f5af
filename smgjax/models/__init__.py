"""What is trained: an encoder, a scorer, a loss and a sampler, each a small pure contract."""
