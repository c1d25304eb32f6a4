"""A large department, backfilled from the test Mattermost and kept for the next run."""

import hashlib
import shutil
from pathlib import Path

import backscroll
from backscroll.index.store import Store
from benchmarks.chat import endless_channels
from benchmarks.measuring import CACHE, note, run_backscroll
from tests.support.embeddings import EmbeddingServer
from tests.support.mattermost import MattermostServer

DEPARTMENT = "chat"
MESSAGES_PER_CHUNK = 7  # a first guess, for cutting the last channel short
PACKAGE = Path(backscroll.__file__).parent
# A change to any of these makes another corpus.
RECIPE = (
    *sorted(PACKAGE.glob("chunking/*.py")),
    *(PACKAGE / "index" / f"{name}.py" for name in ("schema", "terms", "chunks", "vectors")),
    *(Path(__file__).with_name(f"{name}.py") for name in ("chat", "corpus", "word_model")),
)


def corpus(chunks: int, embedder: EmbeddingServer) -> Path:
    """A folder whose `data` holds about this many chunks. Peers keep their indexes beside it."""
    recipe = hashlib.sha256(b"".join(path.read_bytes() for path in RECIPE)).hexdigest()[:12]
    folder = CACHE / f"corpus-{chunks}-{recipe}"
    if not (folder / "complete").exists():
        for outdated in CACHE.glob(f"corpus-{chunks}-*"):
            shutil.rmtree(outdated)
        folder.mkdir(parents=True)
        _backfill(folder, chunks, embedder)
        (folder / "complete").touch()
    return folder


def _backfill(folder: Path, wanted: int, embedder: EmbeddingServer) -> None:
    config = folder / "backscroll.toml"
    messages = chunks = 0
    with MattermostServer() as server:
        (folder / ".env").write_text(f"MATTERMOST_TOKEN={server.token}\n")
        department = f'[departments.{DEPARTMENT}]\nsources = ["mattermost:acme/*"]\n'
        config.write_text(embedder.toml + server.connection() + department)
        for name, log in endless_channels():
            per_chunk = messages / chunks if chunks else MESSAGES_PER_CHUNK
            channel = server.add_channel(f"acme/{name}")
            messages += len(server.load(channel, log[: int((wanted - chunks) * per_chunk * 1.1)]))
            run_backscroll(config, "backfill", f"mattermost:acme/{name}")
            # The test servers would otherwise hold every post and text in memory.
            for held in (server.posts, server.channel(channel).timeline, server.requests):
                held.clear()
            embedder.requests.clear()
            embedder.texts.clear()
            with Store(folder / "data", "read") as store:
                index = store.index(DEPARTMENT)
                chunks = sum(index.chunks.count(row.key)[0] for row in index.sources.all())
            note(f"Backfilled {messages:,} messages as {chunks:,} chunks")
            if chunks >= wanted * 0.999:
                return
