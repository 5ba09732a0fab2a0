"""What cachesvc keeps on disk. docs/internals/store.md describes the format."""
