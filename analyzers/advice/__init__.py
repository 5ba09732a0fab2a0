"""Say how an Artifact could shrink, and by how much, from what its own bytes show."""
