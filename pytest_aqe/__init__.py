"""The whole suite's verdict for the price of the tests that a change can reach."""

__version__ = "0.1.0"
