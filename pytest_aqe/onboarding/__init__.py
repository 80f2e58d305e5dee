"""Looks at a project, and proposes its settings and CI files."""
