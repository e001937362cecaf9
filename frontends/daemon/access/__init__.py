"""The hub part for who may call and who did: named tokens and the audit log."""

from __future__ import annotations

from strixcore.engine.ops.access import AuditTrail, NamedTokens

from ..daemon import Daemon
from .auditor import Auditor
from .keyring import Keyring
from .trail import Trail


async def start(daemon: Daemon) -> None:
    keyring, trail = Keyring(daemon.folder / "tokens.json"), Trail(daemon.folder / "audit.jsonl")
    auditor = Auditor(trail, daemon.dispatcher)
    services = daemon.dispatcher.services
    services.update({NamedTokens: keyring, Keyring: keyring, AuditTrail: trail, Auditor: auditor})
    daemon.dispatcher.listeners.append(auditor.observe)
