"""Settings: where they come from, their types, and RecBole's `Config` over them."""
