"""What calls, imports and tests what."""
