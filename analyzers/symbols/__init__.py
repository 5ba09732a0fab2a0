"""What the deeper views share: who owns which bytes, and what the owners are called."""
