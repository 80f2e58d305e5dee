"""Reads other tools' results: JUnit XML, LCOV, Cobertura and SARIF."""
