"""Every limit on input, each well above real use."""

# Codex refuses input over 1,048,576 characters, and our header needs some of them.
MESSAGE_CHARACTERS = 1_000_000
KEY_CHARACTERS = 128
# The longest message, with each character written as an escaped surrogate pair.
FRAME_BYTES = 16 * 1024 * 1024
# A page of Codex's history may hold several very long answers.
CODEX_FRAME_BYTES = 256 * 1024 * 1024
JSON_DEPTH = 200
# Per recipient. What Codex has already said is always stored, whatever the depth.
QUEUE_DEPTH = 10_000
CONNECTIONS = 128
OPEN_TASKS = 1_000
