"""The supervisor process of a job: it starts each command, and keeps the limits."""
