"""The parts of `experiments.retrieval`. Each measures, and lays out its own table."""
