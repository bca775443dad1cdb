"""Where atomic files come from: exported logs, and downloads."""
