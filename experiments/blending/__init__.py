"""The parts of `experiments.blend`."""
