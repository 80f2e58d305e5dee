"""Static analysis, vulnerable packages, and the headers of a running site."""
