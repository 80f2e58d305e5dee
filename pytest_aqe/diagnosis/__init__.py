"""Why a test failed: its cause, the suspect lines, and experiments."""
