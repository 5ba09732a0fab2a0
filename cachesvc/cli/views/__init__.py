"""Turns the service's records into Pages."""
