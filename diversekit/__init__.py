"""Responses that really differ, and the right one among them, for the fewest tokens."""
