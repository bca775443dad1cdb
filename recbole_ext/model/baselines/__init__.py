"""Rule baselines, and what makes RecBole's own models run here."""
