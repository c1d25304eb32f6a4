"""The optional store: PostgreSQL with pgvector. Only `opening` imports it, and only when asked."""
