"""From ranked lists to metrics."""
