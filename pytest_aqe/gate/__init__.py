"""Decides whether a change may go on: deploy, warn or block."""
