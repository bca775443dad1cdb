"""RecBole's trainer, with a schedule and safe checkpoints."""
