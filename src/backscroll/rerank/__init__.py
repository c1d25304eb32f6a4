"""Scoring passages against a query through a rerank API."""
