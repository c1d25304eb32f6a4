"""Other libraries' answers to a labelled set, each used as its documentation shows.

Each is a function from entries to a search. Chat gets one index for each channel, since its
questions name one.
"""

import re
import tempfile
from functools import partial
from itertools import accumulate

from benchmarks.labelled import DEPTH

WINDOW_CHARS = 1000
HITS = 3 * DEPTH  # enough to fill the budget, or ten places after repeats are dropped


def peer_answers(build, labelled):
    searches, answers = {}, []
    for question in labelled.questions:
        channel = question.filters.get("source", "")
        if channel not in searches:
            entries = [one for one in labelled.entries if channel in ("", one.channel)]
            searches[channel] = build(entries)
        answers.append(searches[channel](question.text))
    return answers


def _line(entry):
    return f"{entry.author}: {entry.text}\n" if entry.channel else entry.text


def _units(entries):
    """For a library that does not chunk: whole documents, and windows of whole messages."""
    ids, texts = [], []
    for entry in entries:
        if not (entry.channel and texts and len(texts[-1] + _line(entry)) <= WINDOW_CHARS):
            ids.append([])
            texts.append("")
        ids[-1].append(entry.id)
        texts[-1] += _line(entry)
    return ids, texts


def _is_korean(texts):
    return bool(re.search("[가-힣]", "".join(texts)))


def bm25s_search(entries, *, pairs=False):
    """With `pairs`, Korean is cut into syllable pairs, which bm25s leaves to its user."""
    import bm25s
    import Stemmer

    ids, texts = _units(entries)
    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english")}
    if _is_korean(texts):
        options = {"token_pattern": r"(?=(\w\w))"} if pairs else {"stopwords": "ko"}
    tokenise = partial(bm25s.tokenize, show_progress=False, return_ids=False, **options)
    index = bm25s.BM25()
    index.index(tokenise(texts), show_progress=False)

    def search(query):
        rows, _ = index.retrieve(tokenise([query]), k=min(HITS, len(ids)), show_progress=False)
        return [ids[row] for row in rows[0]]

    return search


def _embedder(url):
    from llama_index.embeddings.openai_like import OpenAILikeEmbedding

    return OpenAILikeEmbedding("model", api_base=url, api_key="none", timeout=600)


def lancedb_search(entries, *, url, scratch):
    """Exact vector search, and the default rank fusion."""
    import lancedb
    from lancedb.index import FTS

    ids, texts = _units(entries)
    embedder = _embedder(url)
    vectors = embedder.get_text_embedding_batch(texts)
    rows = [{"row": row, "text": text, "vector": vectors[row]} for row, text in enumerate(texts)]
    table = lancedb.connect(tempfile.mkdtemp(dir=scratch)).create_table("units", rows)
    pairs = FTS(base_tokenizer="ngram", ngram_min_length=2, ngram_max_length=2, ascii_folding=False)
    table.create_index("text", config=pairs if _is_korean(texts) else FTS())

    def search(query):
        found = table.search(query_type="hybrid").vector(embedder.get_query_embedding(query))
        words = query.replace('"', " ")  # quotes would ask for a phrase
        return [ids[hit["row"]] for hit in found.text(words).limit(HITS).to_list()]

    return search


def llamaindex_search(entries, *, url):
    """A channel is one document, for the default splitter to cut."""
    from llama_index.core import Document, VectorStoreIndex

    is_chat = bool(entries[0].channel)
    lines = list(map(_line, entries))
    documents = [Document(text=entry.text, id_=entry.id) for entry in entries]
    if is_chat:
        documents = [Document(text="".join(lines))]
    index = VectorStoreIndex.from_documents(documents, embed_model=_embedder(url))
    retriever = index.as_retriever(similarity_top_k=HITS)
    middles = [
        end - len(line) // 2 for line, end in zip(lines, accumulate(map(len, lines)), strict=True)
    ]

    def shown(node):
        if not is_chat:
            return [node.ref_doc_id]
        span = range(node.start_char_idx, node.end_char_idx)
        return [entry.id for entry, middle in zip(entries, middles, strict=True) if middle in span]

    return lambda query: [shown(hit.node) for hit in retriever.retrieve(query)]
