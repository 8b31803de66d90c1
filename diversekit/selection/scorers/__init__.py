"""Ways to rate a candidate."""
