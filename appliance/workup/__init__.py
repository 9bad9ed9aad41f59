"""Sequential diagnosis: questions, tests, cost, and knowing when to stop."""
