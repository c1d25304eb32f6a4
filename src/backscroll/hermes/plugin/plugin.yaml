name: backscroll
version: "1"
description: Search the department's chat history and documents, and call its ERP tools
provides_tools:
  - rag_search
  - rag_read
  - rag_count
