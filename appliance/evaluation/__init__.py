"""Work on labelled cases: commissioning a task, and measuring protocols."""
