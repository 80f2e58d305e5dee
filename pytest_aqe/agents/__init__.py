"""For coding agents and unattended work. All here is a view of the operations."""
