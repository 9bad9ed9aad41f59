"""One file a page. Each has `build`, which lays it out and wires its handlers."""
