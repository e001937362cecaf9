"""The five kinds of failure that every front end reports in the same words."""

from __future__ import annotations

# Control characters but for the newline, and those that turn text around.
_CONTROLS = (*range(10), *range(11, 32), *range(127, 160))
_BIDI = (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
_SPELLED_OUT = {code: ascii(chr(code))[1:-1] for code in _CONTROLS + _BIDI}


def spell_out_controls(text: str) -> str:
    """Text that cannot steer the terminal that shows it."""
    return text.translate(_SPELLED_OUT)


class StrixError(Exception):
    """A failure with a stable `code` and a `message` that gives the cause and the next step."""

    kind = "Internal"

    def __init__(self, code: str, message: str = "") -> None:
        # Messages quote paths, names and what nodes have said.
        code, message = spell_out_controls(code), spell_out_controls(message)
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        detail = f"{self.code}: {self.message}" if self.message else self.code
        return f'{self.kind}("{detail}")'

    def to_json(self) -> dict[str, str]:
        return {"kind": self.kind, "code": self.code, "message": self.message or self.code}


class BadRequest(StrixError):
    """The call itself is wrong, and would fail again."""

    kind = "BadRequest"


class NotFound(StrixError):
    """The session, node or file does not exist."""

    kind = "NotFound"


class Forbidden(StrixError):
    """The caller may not do this."""

    kind = "Forbidden"


class Unavailable(StrixError):
    """It cannot be done now, but may work later."""

    kind = "Unavailable"


class Internal(StrixError):
    """A fault in Strix."""


class HubUnavailable(Unavailable):
    """The daemon could not be reached or started."""


_KINDS = {kind.kind: kind for kind in (BadRequest, NotFound, Forbidden, Unavailable, Internal)}


def error_from_json(data: object) -> StrixError:
    """Rebuild an error that another process sent, whatever shape it came in."""
    fields = data if isinstance(data, dict) else {}
    code, message = str(fields.get("code", "bad_reply")), str(fields.get("message", ""))
    return _KINDS.get(str(fields.get("kind")), Internal)(code, "" if message == code else message)


def outcome_unknown(cause: str) -> Unavailable:
    return Unavailable(
        "outcome_unknown",
        f"this may or may not have run, and will not be sent again, so check first: {cause}",
    )


def did_you_mean(word: str, known: list[str]) -> str:
    """A ` (did you mean x?)` to put after an unknown word, or nothing."""
    import difflib

    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:64].lower(), by_lower, n=1)
    return f" (did you mean {by_lower[close[0]]}?)" if close else ""
