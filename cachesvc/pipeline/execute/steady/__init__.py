"""What follows from Landlock's having no mounts: a job runs below a steady folder of the store."""
