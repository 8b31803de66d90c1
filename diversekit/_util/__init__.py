"""Plumbing that the parts share."""
