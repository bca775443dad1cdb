"""Frozen, typed settings, and the layers of YAML that they are read from."""
