"""The text analysis behind the answer formats."""
