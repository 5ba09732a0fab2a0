"""Other machines: pull an Entry from the remote, push one to it, or have a worker build."""
