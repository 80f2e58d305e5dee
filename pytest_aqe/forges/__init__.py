"""GitHub and GitLab: their APIs, and what their CI jobs read and write."""
