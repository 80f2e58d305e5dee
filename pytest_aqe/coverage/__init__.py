"""The coverage of the whole suite, from what ran now and the evidence of what did not."""
