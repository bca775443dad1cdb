"""Item vectors for any model, and the semantic IDs that are made from them."""
