"""Puts the owed tests in order."""
