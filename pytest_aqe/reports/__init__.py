"""Writes what a run found, for people and for other tools."""
