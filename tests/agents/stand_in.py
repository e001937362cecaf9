"""An agent of a version that nobody knows: it reports its state, and runs no hook.

It prints each prompt that it takes. `hold` makes it work until a line is written to the FIFO `go`.
"""

import base64
import os
import sys
import tty


def report(state, more=""):
    os.write(1, f"\x1b]7501;state={state}:app=claude-code{more}\x1b\\".encode())


tty.setraw(0)
os.write(1, f"\x1b[?2004harguments: {sys.argv[1:]}\r\n".encode())
report("idle")
typed = b""
while data := os.read(0, 4096):
    typed += data
    if typed.endswith(b"\r"):
        prompt, typed = typed.replace(b"\x1b[200~", b"").replace(b"\x1b[201~", b"")[:-1], b""
        report("working")
        if prompt == b"hold":
            with open("go") as gate:
                gate.read()
        if prompt == b"ask":
            report("blocked", f":kind=permission:msg={base64.b64encode(b'rm it').decode()}")
            prompt = os.read(0, 100).hex().encode()
        os.write(1, b"took " + prompt + b"\r\n")
        report("done")
