"""Finding out which triggers suit each cluster."""
