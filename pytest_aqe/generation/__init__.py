"""Writes tests, and keeps those that prove useful."""
