"""What every format reads with: bounded access to a file, and the charging of its bytes to rows."""
