"""A question to ranked, cited hits."""
