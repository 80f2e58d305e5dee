"""Requirements, and the tests that are linked to them."""
