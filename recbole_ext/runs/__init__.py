"""A run, its folder and result, and the formats in which they are stored."""
