"""The chance that a change or a file holds a defect."""
