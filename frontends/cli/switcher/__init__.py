"""The switcher: every machine's sessions on one screen. Only this package loads urwid."""
