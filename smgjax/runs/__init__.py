"""The run folder: its config, checkpoint, log, result and model."""
