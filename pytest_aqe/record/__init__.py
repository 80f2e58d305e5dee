"""Watches a pytest process and notes what each test touches."""
