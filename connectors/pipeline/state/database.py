"""The SQLite file in a state folder: its tables, its lock and what its failures mean."""

import contextlib
import sqlite3
from pathlib import Path

from connectors.errors import UserError

FILE_NAME = "state.db"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"sELM")
_CACHE_KIB = 8_192  # the indexes' inner pages; the system's own cache holds the rest
_LOG_BYTES = 64 << 20  # what the write-ahead log shrinks to after a large checkpoint

_TABLES = f"""
BEGIN;
CREATE TABLE parts (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE offsets (
    topic TEXT, partition INTEGER, next INTEGER NOT NULL, PRIMARY KEY (topic, partition)
);
CREATE TABLE models (
    number INTEGER PRIMARY KEY, time INTEGER NOT NULL, run INTEGER NOT NULL,
    version INTEGER NOT NULL, learned INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE TABLE entries (
    id NOT NULL UNIQUE, state INTEGER NOT NULL, time INTEGER NOT NULL, lot INTEGER NOT NULL,
    label BLOB, served BLOB
);
CREATE INDEX entries_by_age ON entries (state, time);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def explain(error: sqlite3.DatabaseError, folder: Path | None) -> UserError | None:
    """A failure of the disk or the file, as a line that says what still stands. None for a bug."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    place = f"the state in {folder}" if folder else "the temporary state"
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        kept = "; the last checkpoint stands" if folder else ""
        return UserError(f"cannot write {place}: the disk is full or failing{kept}")
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return UserError(f"{place} is damaged, or is not stream-elm's: {error}")
    if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_BUSY):
        return UserError(f"cannot open {place}: {error}")
    return None


def require_state(folder: Path) -> None:
    if not (folder / FILE_NAME).is_file():
        raise UserError(f"{folder} is not a state folder: it has no {FILE_NAME}")


def lock(folder: Path) -> sqlite3.Connection:
    """Hold the folder until the result is closed or the process ends, however it ends.

    SQLite's own file lock works on every platform, and also between two users in one process.
    """
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("lock", FILE_NAME):
            # Never open an existing file: closing it would release this process's locks on it.
            with contextlib.suppress(FileExistsError):
                (folder / name).touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise UserError(f"cannot use {folder} as a state folder: {error.strerror}") from None
    holder = sqlite3.connect(folder / "lock", timeout=0, check_same_thread=False)
    try:
        holder.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        holder.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise UserError(f"the state folder {folder} is in use by another process") from None
        raise
    return holder


def connect(folder: Path | None, read_only: bool = False) -> sqlite3.Connection:
    """Open the folder's database, or with no folder a private one that spills to a temporary file.

    Writes gather in one open transaction until `commit`.
    """
    address = f"{(folder / FILE_NAME).resolve().as_uri()}?mode=rw" if folder else ""
    db = sqlite3.connect(address, uri=True, check_same_thread=False)
    try:
        fresh = _check_format(db, folder)
        if read_only:
            if fresh:
                raise UserError(f"{folder} holds no checkpoint yet")
            db.executescript("PRAGMA query_only = ON; BEGIN")  # every read sees one checkpoint
            return db
        db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        db.execute(f"PRAGMA journal_mode = {'WAL' if folder else 'OFF'}")
        db.execute("PRAGMA synchronous = FULL")
        # Some builds zero every freed page, which would write each pruned model a second time.
        db.execute("PRAGMA secure_delete = FAST")
        db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        if fresh:
            db.executescript(_TABLES)
    except BaseException:
        db.close()
        raise
    return db


def _check_format(db: sqlite3.Connection, folder: Path | None) -> bool:
    """Refuse a database that is not ours to read. True if it is still empty."""
    (application,) = db.execute("PRAGMA application_id").fetchone()
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if not application and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        return True
    if application != _APPLICATION_ID:
        raise UserError(f"{FILE_NAME} in {folder} is another program's database")
    if version > FORMAT_VERSION:
        raise UserError(
            f"the state in {folder} has format {version}, from a newer stream-elm; "
            f"this one reads up to format {FORMAT_VERSION}"
        )
    return False
