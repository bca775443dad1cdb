"""The trainer, its checkpoints, and the choices that are made on validation data."""
