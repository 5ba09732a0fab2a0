"""What cachesvc keeps on disk. docs/store.md describes the format."""
