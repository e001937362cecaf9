"""Wall-clock times as results give them."""

import time


def iso(epoch: float) -> str:
    """UTC, to the millisecond, such as `2027-01-31T09:30:00.250Z`."""
    whole, milliseconds = divmod(int(epoch * 1000), 1000)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(whole)) + f".{milliseconds:03}Z"


def span(seconds: float) -> str:
    """A length of time in its largest unit, such as `4m`."""
    for unit, length in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= length:
            return f"{int(seconds // length)}{unit}"
    return f"{max(0, int(seconds))}s"
