"""Runs a build in isolation, under limits."""
