"""Semantic IDs: item vectors, their quantization into codes, and the trie of codes."""
