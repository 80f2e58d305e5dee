"""Mutation testing. A mutant exists only in the memory of a forked process."""
