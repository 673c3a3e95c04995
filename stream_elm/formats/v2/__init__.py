"""Format 2. Each part has a function that writes its fields, and one that reads them back."""
