"""The peer of `benchmarks.backfill`: LlamaIndex's pipeline with a document store.

It takes one document a message, embeds nothing and builds no search index. It prints its seconds
and CPU seconds, leaving out its imports and the reading of the log.
"""

import tempfile
import time

from llama_index.core import Document
from llama_index.core.ingestion import DocstoreStrategy, IngestionPipeline
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.storage.docstore import SimpleDocumentStore

from benchmarks.chat import chat_log


def main() -> None:
    log = chat_log("duraspace")
    started, cpu = time.perf_counter(), time.process_time()
    documents = [
        Document(id_=str(number), text=text, metadata={"author": author, "time_ms": time_ms})
        for number, (time_ms, author, text) in enumerate(log)
    ]
    pipeline = IngestionPipeline(
        transformations=[SentenceSplitter()],
        docstore=SimpleDocumentStore(),
        docstore_strategy=DocstoreStrategy.DUPLICATES_ONLY,  # the others need a vector store
    )
    pipeline.run(documents=documents)
    with tempfile.TemporaryDirectory() as folder:
        pipeline.persist(folder)
        print(time.perf_counter() - started, time.process_time() - cpu)


if __name__ == "__main__":
    main()
