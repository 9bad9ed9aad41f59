"""Tasks, prompts and other data that the appliance reads."""
