"""What a model is told about the tools. A locked-down bot sees this and no skill."""

SEARCH_DESCRIPTION = "Search the department's chat history and documents."
READ_DESCRIPTION = "Read the conversation or document around a hit's ref or a permalink."
