"""What cachesvc knows of build tools."""
