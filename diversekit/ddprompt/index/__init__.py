"""Clusters of questions, and the search for the nearest one."""
