"""Observations, and the comparison that finds an Entry or gives the reason for a miss."""
