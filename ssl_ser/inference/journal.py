"""The recordings that a job has finished, kept beside its output so that a repeat of the job can skip them."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from ssl_ser.errors import InputError, require
from ssl_ser.inference.recordings import Window
from ssl_ser.models.prediction import Prediction

SUFFIX = ".progress"
_FORMAT = 1
_APPLICATION = 0x53534552  # "SSER"


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def finished(self) -> set[str]:
        """The keys of the recordings that were read to their end. The others deserve another try."""
        return {key for (key,) in self._database.execute("SELECT key FROM recordings WHERE NOT failed")}

    def add(self, key: str, windows: Sequence[Window]) -> None:
        content = json.dumps([[own.start, own.end, own.channel, vars(own.prediction)] for own in windows])
        failed = any(own.prediction.status == "error" for own in windows)
        self._database.execute("REPLACE INTO recordings VALUES (?, ?, ?)", (key, failed, content))

    def windows(self, key: str, recording: int) -> list[Window]:
        (content,) = self._database.execute("SELECT windows FROM recordings WHERE key = ?", (key,)).fetchone()
        return [Window(recording, start, end, Prediction(**own), c) for start, end, c, own in json.loads(content)]


@contextmanager
def open_journal(path: Path | None) -> Iterator[Journal]:
    """Hold it against other processes. Without a path, it lasts only as long as this one."""
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path or "", timeout=0, isolation_level=None)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            query = "SELECT * FROM pragma_application_id, pragma_user_version, (SELECT count() FROM sqlite_master)"
            require(
                database.execute(query).fetchone() in ((0, 0, 0), (_APPLICATION, _FORMAT, 1)),
                f"{path} is not this release's record of a job. Move it, or choose another --output.",
            )
            database.executescript(f"""
                PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                BEGIN EXCLUSIVE;
                PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {_FORMAT};
                CREATE TABLE IF NOT EXISTS recordings (key TEXT PRIMARY KEY, failed INT, windows TEXT) WITHOUT ROWID;
                COMMIT;
            """)
            yield Journal(database)
    except sqlite3.DatabaseError as error:
        require(
            error.sqlite_errorname != "SQLITE_BUSY", f"Another job is using {path}. Wait, or choose another --output."
        )
        raise InputError(f"{path} cannot record the job's progress ({error}). Choose another --output.") from error
