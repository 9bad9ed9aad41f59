"""Commissioning, and the checks that hand a doubtful case to a human."""
