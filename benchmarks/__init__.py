"""Measurements that take too long for a test. docs/performance.md has their figures."""
