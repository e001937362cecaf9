"""What the switcher shows, from top to bottom, and what lies under the mouse."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from strixcore.results.sessions import SessionView

from . import layout
from .approval import Approval
from .background import Background
from .dialogs import Dialog, Drawn
from .layout import Hint
from .lines import FAINT, PLAIN, RED, URGENT, Line, rule, wrapped
from .listing import Listing
from .preview import Content, Preview

# The heading, the columns' names, and the rules above and below the preview.
_FRAME_ROWS = 4
_FEWEST_LIST_ROWS = 3
_MESSAGE_ROWS = 4
_KEYS_FIT_ONE_LINE = 132

Hints = tuple[list[Hint], list[Hint]]
"""The keys for the selected session, and the others."""


def own_uuid() -> str:
    """The session that the switcher runs in, if any."""
    return os.environ.get("STRIX_SESSION", "")


class Screen:
    def __init__(self, background: Background) -> None:
        self.listing, self.approval = Listing(), Approval(background)
        self.dialog: Dialog | None = None
        self.is_loading = True
        self.trouble = ""
        """Why the list is not up to date."""
        self.page_rows = 1
        self._background = background
        self._message = "", PLAIN
        self._preview: Preview | None = None
        self._top = 0
        self._under_mouse: dict[int, SessionView | Sequence[Hint]] = {}

    def say(self, text: str, *, is_error: bool = False) -> None:
        """It stands until the next key."""
        self._message = text, RED if is_error else PLAIN

    def put_away(self) -> None:
        """Another program gets the terminal."""
        self._follow(None)
        self.approval.shown = None

    def at(self, col: int, row: int) -> SessionView | Hint | None:
        found = self._under_mouse.get(row)
        return layout.hint_at(found, col) if isinstance(found, Sequence) else found

    def draw(self, cols: int, rows: int, keys: Callable[[], Hints]) -> Drawn:
        is_wide = cols >= _KEYS_FIT_ONE_LINE
        self._under_mouse = {}
        body = self._main(cols, rows - (1 if is_wide else 2))
        own, general = keys()
        hints = [own + general] if is_wide else [own, general]
        if self.dialog:
            hints = [[*self.dialog.hints]]
        room = max(rows - len(hints), 1)
        text, style = self._message
        lower: Drawn = [*wrapped(text[: cols * _MESSAGE_ROWS], cols, style)] if text else []
        if self.dialog:
            lower = [*self.dialog.draw(cols, max(room - len(lower) - 1, 1)), *lower]
        elif lower:
            lower.insert(0, rule(cols))
        if self.dialog or not lower:
            lower.append(rule(cols))
        drawn: Drawn = [*(body + [[]] * room)[: max(room - len(lower), 0)], *lower]
        if self.dialog:
            self._under_mouse, self.approval.shown = {}, None
        self._under_mouse.update(enumerate(hints, len(drawn)))
        return [*drawn, *map(layout.key_line, hints)][:rows]

    def _main(self, cols: int, rows: int) -> list[Line]:
        listing, view = self.listing, self.listing.selected
        if self.is_loading:
            return []
        heading = layout.heading(listing, self.trouble, cols)
        if view is None:
            self.put_away()
            empty = "No sessions yet. Press s to start a shell, or a to start an agent."
            text = "Nothing matches. Esc clears the filter." if listing.sessions else empty
            return [heading, [], *wrapped(text, cols, FAINT)]
        room = max(rows - _FRAME_ROWS, 1)
        # It does not depend on the filter, so that the preview stays in place as that is typed.
        height = self.page_rows = min(max(len(listing.sessions), _FEWEST_LIST_ROWS), -(-room // 2))
        top = min(max(self._top, listing.position - height + 1), listing.position)
        top = self._top = max(0, min(top, len(listing.rows) - height))
        visible = range(top, min(top + height, len(listing.rows)))
        self._under_mouse.update((at - top + 2, listing.rows[at]) for at in visible)
        table = layout.table(listing, visible, cols) + [[]] * (height - len(visible))
        place = f"{listing.position + 1}/{len(listing.rows)}" if len(listing.rows) > height else ""
        caption = layout.caption(listing, view, place, cols)
        return [heading, *table, caption, *self._details(view, cols, room - height)]

    def _details(self, view: SessionView, cols: int, rows: int) -> list[Line]:
        why_not = self._why_no_preview(view)
        self._follow(None if why_not else view.uuid)
        screen = self._preview.content if self._preview else Content(wrapped(why_not, cols, FAINT))
        self.approval.follow(view, screen)
        if not (request := self.approval.request):
            self.approval.shown = None
            return screen.window(rows)
        # The last rows may be under a message.
        text, most = request.message or request.kind, max(rows - _MESSAGE_ROWS, 0)
        asked = wrapped(text[: cols * most], cols, URGENT)
        is_whole = len(asked) <= most and len(text) <= cols * most
        self.approval.note_drawn(view.uuid, request, is_whole=is_whole)
        if not is_whole:
            asked[most:] = [[(FAINT, " … and more")]]
        return [*asked, [], *screen.window(rows - len(asked) - 1)][:rows]

    def _why_no_preview(self, view: SessionView) -> str:
        if view.uuid == own_uuid():
            return "This is the terminal that you are looking at."
        if view.liveness != "unreachable":
            return ""
        machine = self.listing.machines.get(view.node_id)
        cause = self.trouble or (machine and machine.last_error) or "its machine is offline"
        return f"Out of reach: {cause[:500]}"

    def _follow(self, uuid: str | None) -> None:
        if self._preview and self._preview.uuid != uuid:
            self._preview.close()
            self._preview = None
        if uuid and not self._preview:
            self._preview = Preview(self._background.connect, uuid, self._background.wake)
