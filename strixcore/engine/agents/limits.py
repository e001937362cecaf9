"""Limits on agents."""

from strixcore.limits import MIB

PROMPT_CHARS = 200_000
ANSWER_CHARS = 2_000_000
REQUEST_CHARS = 8_000
HOOK_BYTES = 16 * MIB
KEPT_TURNS = 50
