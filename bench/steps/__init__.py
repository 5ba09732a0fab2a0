"""What a miss costs, beside the project's own build with as many jobs."""
