"""The kinds of remote. Only `bucket.Bucket` calls these, and it bounds how long they may take."""
