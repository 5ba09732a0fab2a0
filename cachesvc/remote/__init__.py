"""The shared cache: signed Entries and compressed Blobs in an object store."""
