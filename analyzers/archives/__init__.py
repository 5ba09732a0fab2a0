"""Files that hold other files: ar archives, and zip files with jars and wheels."""
