"""The evidence for the default search, and for the verdict."""
