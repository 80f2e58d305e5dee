"""What the history of runs says about the next one."""
