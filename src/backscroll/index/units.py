"""What a chunk was cut from: the channel's own flow, or a two-character prefix and an id."""

STREAM = ""
THREAD = "t:"
BOT_ANSWER = "b:"
FILE = "f:"
