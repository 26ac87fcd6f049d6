"""The stored format of results: its model, reading, writing and redaction."""
