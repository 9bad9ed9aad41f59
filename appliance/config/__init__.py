"""Settings, task files, prompts and the model manifest."""
