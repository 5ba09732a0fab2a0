"""`cachesvc worker`: take builds from Temporal, and run each as its user on a server would."""
