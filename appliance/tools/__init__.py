"""The nine tools, one a file, and what they share: features, the site's library and its head."""
