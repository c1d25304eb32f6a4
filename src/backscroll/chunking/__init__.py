"""Conversations and documents to chunks, by pure functions."""
