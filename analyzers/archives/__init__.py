"""Files that hold other files: ar archives, zip files, tarballs, Debian packages and folders."""
