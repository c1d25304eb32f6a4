"""How well search serves: scores on known answers, what was not found, and people's feedback."""
