"""Slack. Only `api` and what imports it need the SDK, so reading an export never loads it."""
