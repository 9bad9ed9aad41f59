"""Pages and documents for people to read."""
