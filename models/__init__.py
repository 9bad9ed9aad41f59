"""The manifest of models: sources, revisions and licences. Never weights."""
