"""Decides which tests are owed. Plain functions over plain data, with no pytest objects."""
