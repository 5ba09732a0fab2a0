"""The two TOML files: the user's settings, which are trusted, and a project's, which is not."""
