"""TDBSR, trend detection and diversity for multi-behavior sequences."""
