"""Compiles one network of each architecture family, and compares it with its source framework."""
