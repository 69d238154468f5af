"""From names, files and frames to id-mapped, split interactions."""
