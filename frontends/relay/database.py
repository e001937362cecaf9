"""The relay's accounts, in SQLite. All SQL is here, and each change is one transaction.

Changes wait for the disk, so the relay makes them on a thread, each with a connection of its own.
`device` never waits: in WAL mode a writer does not block a reader.
"""

from __future__ import annotations

import contextlib
import hmac
import math
import os
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from strixcore import limits
from strixcore.errors import Forbidden, NotFound, StrixError, Unavailable
from strixcore.trust.tokens import DEVICE_LIMITS, Plan

_DAY = 86_400
_BUSY_SECONDS = 10
# An older one is still refused, as a sign-in that is not known.
_KEPT_REVOCATIONS = 100_000

# Step N takes a database from version N to N + 1. A released step is never edited.
_MIGRATIONS = [
    (
        "CREATE TABLE accounts (email TEXT PRIMARY KEY, plan TEXT NOT NULL)",
        """CREATE TABLE devices (
            id TEXT PRIMARY KEY, email TEXT NOT NULL REFERENCES accounts, name TEXT NOT NULL,
            sign_in TEXT NOT NULL, signed_in_at REAL NOT NULL, renewed_at REAL NOT NULL)""",
        "CREATE INDEX devices_by_email ON devices (email)",
        """CREATE TABLE codes (
            email TEXT NOT NULL, device_id TEXT NOT NULL, digest BLOB NOT NULL,
            expires_at REAL NOT NULL, tries_left INTEGER NOT NULL,
            PRIMARY KEY (email, device_id))""",
        "CREATE INDEX codes_by_age ON codes (expires_at)",
        "CREATE TABLE tallies (subject TEXT NOT NULL, expires_at REAL NOT NULL)",
        "CREATE INDEX tallies_by_subject ON tallies (subject, expires_at)",
        "CREATE INDEX tallies_by_age ON tallies (expires_at)",
    ),
    ("CREATE TABLE revocations (sign_in TEXT PRIMARY KEY)",),
]
_DEVICES = """SELECT id, email, plan, name, sign_in, signed_in_at, renewed_at
    FROM devices JOIN accounts USING (email)"""


@dataclass(frozen=True, slots=True)
class Device:
    id: str
    email: str
    plan: Plan
    name: str
    sign_in: str
    signed_in_at: float
    renewed_at: float


@dataclass(frozen=True)
class Attempt:
    """A sign-in code, as its HMAC, for one address on one device."""

    email: str
    device_id: str
    digest: bytes


class Database:
    def __init__(self, path: Path) -> None:
        """Open the file, making or upgrading it as needed."""
        self._path = path
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        with self._transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > len(_MIGRATIONS):
                raise Unavailable(
                    "unknown_format",
                    f"{path} has format {version} and this Strix reads {len(_MIGRATIONS)}; "
                    "upgrade Strix",
                )
            for number, step in enumerate(_MIGRATIONS[version:], version + 1):
                for statement in step:
                    db.execute(statement)
                db.execute(f"PRAGMA user_version = {number}")
        with self._explaining():
            self._reader = self._connect()
            self._reader.execute("PRAGMA journal_mode = WAL")

    def close(self) -> None:
        self._reader.close()

    def device(self, device_id: str) -> Device | None:
        return next(iter(self._devices("WHERE id = ?", device_id)), None)

    def devices(self, email: str | None = None) -> list[Device]:
        if email is None:
            return self._devices("ORDER BY signed_in_at")
        return self._devices("WHERE email = ? ORDER BY signed_in_at", email)

    def is_revoked(self, sign_in: str) -> bool:
        with self._explaining():
            query = "SELECT 1 FROM revocations WHERE sign_in = ?"
            return bool(self._reader.execute(query, (sign_in,)).fetchall())

    def plans(self) -> dict[str, Plan]:
        with self._explaining():
            return dict(self._reader.execute("SELECT email, plan FROM accounts ORDER BY email"))

    def set_plan(self, email: str, plan: Plan) -> None:
        """The account is made if there is none."""
        with self._transaction() as db:
            db.execute(
                "INSERT INTO accounts VALUES (?1, ?2) ON CONFLICT (email) DO UPDATE SET plan = ?2",
                (email, plan),
            )

    def store_code(self, attempt: Attempt, source: str | None, now: float) -> None:
        """It replaces the last code for that address and device."""
        with self._transaction() as db:
            db.execute("DELETE FROM tallies WHERE expires_at <= ?", (now,))
            db.execute("DELETE FROM codes WHERE expires_at <= ?", (now - _DAY,))
            _check_wrong_codes(db, attempt.email, now)
            asked = {f"codes for {attempt.email}": limits.SIGN_IN_CODES}
            if source:
                asked[f"codes from {source}"] = limits.SIGN_IN_CODES_PER_SOURCE
            for subject, most in asked.items():
                _check_tally(db, subject, most, now, "too_many_codes")
                _tally(db, subject, now + limits.SIGN_IN_WINDOW_SECONDS)
            expires = now + limits.SIGN_IN_CODE_SECONDS
            db.execute(
                "INSERT OR REPLACE INTO codes VALUES (?, ?, ?, ?, ?)",
                (attempt.email, attempt.device_id, attempt.digest, expires, limits.SIGN_IN_TRIES),
            )

    def sign_in(self, attempt: Attempt, name: str, new_plan: Plan, now: float) -> Device:
        """Spend a code and add its device. Refused for want of a place, the code stays good."""
        with self._transaction() as db:
            wrong = _spend_code(db, attempt, now)
            if wrong is None:
                return _add_device(db, attempt, name, new_plan, now)
        # Raised out here, so that the lost try is committed.
        raise wrong

    def note_renewal(self, device_id: str, now: float) -> None:
        with self._transaction() as db:
            db.execute("UPDATE devices SET renewed_at = ? WHERE id = ?", (now, device_id))

    def revoke(self, prefix: str, email: str | None = None) -> str:
        """Remove the one device, of that account or of any, whose id starts so. Gives its id."""
        with self._transaction() as db:
            found = db.execute(
                """SELECT id FROM devices WHERE ?1 != '' AND substr(id, 1, length(?1)) = ?1
                AND (?2 IS NULL OR email = ?2) LIMIT 2""",
                (prefix.lower(), email),
            ).fetchall()
            if len(found) != 1:
                listing = "strix account devices" if email else "strix-relay accounts list"
                how_many = "more than one" if found else "no"
                raise NotFound(
                    "unknown_device",
                    f"{how_many} device id starts with {prefix!r}; see `{listing}`",
                )
            _remove_device(db, found[0][0])
            return str(found[0][0])

    def _devices(self, clause: str, *values: str) -> list[Device]:
        with self._explaining():
            return [Device(*row) for row in self._reader.execute(f"{_DEVICES} {clause}", values)]

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explaining(), contextlib.closing(self._connect()) as db:
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db
            # People copy and move the file without its log, which must thus hold nothing.
            with contextlib.suppress(sqlite3.OperationalError):
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise Unavailable(
                "database_failed",
                f"the relay's {self._path.name}: {error}; its operator should check the disk, "
                "or restore the file from a backup",
            ) from None


def _spend_code(db: sqlite3.Connection, attempt: Attempt, now: float) -> StrixError | None:
    _check_wrong_codes(db, attempt.email, now)
    which, key = "WHERE email = ? AND device_id = ?", (attempt.email, attempt.device_id)
    row = db.execute(f"SELECT digest, expires_at, tries_left FROM codes {which}", key).fetchone()
    if row is None:
        raise Forbidden(
            "no_code", "no unused code was sent to that address for this device; request one"
        )
    digest, expires_at, tries_left = row
    if now >= expires_at:
        raise Forbidden("code_expired", "the code has expired; request a new one")
    if not tries_left:
        raise Forbidden(
            "too_many_tries", f"the code had its {limits.SIGN_IN_TRIES} tries; request a new one"
        )
    if hmac.compare_digest(digest, attempt.digest):
        db.execute(f"DELETE FROM codes {which}", key)
        return None
    db.execute(f"UPDATE codes SET tries_left = tries_left - 1 {which}", key)
    _tally(db, f"wrong codes for {attempt.email}", now + _DAY)
    if tries_left == 1:
        return Forbidden(
            "too_many_tries", "the code is wrong, and has no tries left; request a new one"
        )
    return Forbidden("wrong_code", f"the code is wrong; try again ({tries_left - 1} left)")


def _add_device(
    db: sqlite3.Connection, attempt: Attempt, name: str, new_plan: Plan, now: float
) -> Device:
    email, device_id = attempt.email, attempt.device_id
    db.execute("INSERT OR IGNORE INTO accounts VALUES (?, ?)", (email, new_plan))
    _remove_device(db, device_id)
    db.execute(
        "INSERT INTO devices VALUES (?, ?, ?, ?, ?, ?)",
        (device_id, email, name, os.urandom(12).hex(), now, now),
    )
    device = Device(*db.execute(f"{_DEVICES} WHERE id = ?", (device_id,)).fetchone())
    (count,) = db.execute("SELECT count(*) FROM devices WHERE email = ?", (email,)).fetchone()
    most = DEVICE_LIMITS[device.plan]
    if most is not None and count > most:
        raise Forbidden(
            "device_limit",
            f"the {device.plan} plan has room for {most} devices, and {email} has {count - 1}. "
            "Do one of these, then enter the same code again:\n"
            "  strix account logout, or strixd logout   on one of them\n"
            "  strix account devices remove ID          on a signed-in hub, for a lost one\n"
            f"  strix-relay accounts set-plan {email} team   on the relay\n"
            "A machine added with `strix nodes add NAME --ssh DEST` takes no place",
        )
    return device


def _remove_device(db: sqlite3.Connection, device_id: str) -> None:
    db.execute(
        "INSERT OR IGNORE INTO revocations SELECT sign_in FROM devices WHERE id = ?", (device_id,)
    )
    db.execute(
        "DELETE FROM revocations WHERE rowid <= (SELECT max(rowid) FROM revocations) - ?",
        (_KEPT_REVOCATIONS,),
    )
    db.execute("DELETE FROM devices WHERE id = ?", (device_id,))


def _check_wrong_codes(db: sqlite3.Connection, email: str, now: float) -> None:
    most = limits.WRONG_SIGN_IN_CODES_A_DAY
    _check_tally(db, f"wrong codes for {email}", most, now, "too_many_wrong_codes")


def _tally(db: sqlite3.Connection, subject: str, until: float) -> None:
    db.execute("INSERT INTO tallies VALUES (?, ?)", (subject, until))


def _check_tally(db: sqlite3.Connection, subject: str, most: int, now: float, code: str) -> None:
    count, soonest = db.execute(
        "SELECT count(*), min(expires_at) FROM tallies WHERE subject = ? AND expires_at > ?",
        (subject, now),
    ).fetchone()
    if count >= most:
        minutes = math.ceil((soonest - now) / 60)
        wait = f"{minutes} min" if minutes < 120 else f"{math.ceil(minutes / 60)} h"
        raise Unavailable(code, f"there were {most} {subject} lately; try again in {wait}")
