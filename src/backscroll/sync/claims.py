"""The jobs that only one writer does at a time."""

BULK_RUN = "run"  # sync, backfill, import, reindex and recover
RESOLVING = "resolve"
SETTLING = "settle"


def cursor_claim(handle: str) -> str:
    return f"cursor-{handle}"


def embedding_claim(department: str) -> str:
    return f"embed-{department}"
