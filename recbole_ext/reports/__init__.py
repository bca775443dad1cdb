"""Benchmarks, tuning, tables, figures and the HTML report."""
