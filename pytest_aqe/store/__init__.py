"""Keeps evidence and history in one SQLite file."""
