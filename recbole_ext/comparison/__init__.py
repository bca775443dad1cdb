"""Many runs at once: benchmarks, their tables and figures, and tuning."""
