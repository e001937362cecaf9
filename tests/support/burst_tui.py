"""A prompt box that, like an agent's, takes an Enter within 120 ms of other keys for a new line.

With the argument `paste` it also asks for bracketed paste.
"""

import os
import re
import sys
import time
import tty

tty.setraw(0)
print("\x1b[?2004h" * ("paste" in sys.argv), "ready", end="\r\n", flush=True)
typed, last_key = b"", 0.0
while data := os.read(0, 65536):
    if data == b"\r" and time.monotonic() - last_key > 0.12:
        lines = re.sub(rb"\x1b\[20[01]~", b"", typed).decode().splitlines()
        how = "pasted" if typed.startswith(b"\x1b[200~") else "typed"
        print(f"submitted, {how}: {' | '.join(lines)}.", end="\r\n", flush=True)
        typed = b""
    else:
        typed, last_key = typed + data, time.monotonic()
