"""From event logs and item tables, as people export them, to atomic files."""
