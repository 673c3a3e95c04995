"""The stored documents, written out field by field, and a reader for each version."""
