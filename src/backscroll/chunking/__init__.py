"""Conversations and documents to chunks, by pure functions."""

# Raise it with any change to how chunks are cut: they are then made again from stored records.
CHUNKER_VERSION = 1
