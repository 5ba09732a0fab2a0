"""The records that cross every layer: requests, results and errors, and their forms as text."""
