"""The whole suite's verdict for the price of the tests that a change can reach.

A test's child process imports this before pytest can start in it, which pytest would warn of
were it not for this word: PYTEST_DONT_REWRITE
"""

__version__ = "0.1.0"
