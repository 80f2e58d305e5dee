"""What a change breaks in an API, and whether a service keeps to its schema."""
