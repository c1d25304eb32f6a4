"""Text to vectors through any OpenAI-compatible server. HTTPX and NumPy load on first use."""

from backscroll.embed.embedder import Batch, Embedder
from backscroll.embed.tokens import estimate_tokens

__all__ = ["Batch", "Embedder", "estimate_tokens"]
