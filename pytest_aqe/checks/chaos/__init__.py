"""Faults in the input and output of the test's own process."""
