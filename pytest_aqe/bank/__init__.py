"""The ReasoningBank: what has happened before, and what helped."""
