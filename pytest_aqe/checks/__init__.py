"""The built-in checks. Each turns what a library or a program finds into findings."""
