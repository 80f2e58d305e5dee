"""The public Python API. The `aqe` command is a thin view of it."""
