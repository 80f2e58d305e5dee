"""The pytest side: one small object for each job, registered only under --aqe."""
