"""Turns source files into outlines: statements with fingerprints, and no text."""
