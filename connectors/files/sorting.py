"""Put any number of rows in a random order, in flat memory."""

import pickle
import random
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TypeVar

from connectors.errors import UserError

T = TypeVar("T")


def shuffled(items: Iterable[T]) -> Iterator[T]:
    """The order is the same in every run, so that what-ifs can be compared."""
    generator = random.Random(1)
    # With no name, SQLite keeps the table in a private temporary file, and sorts on disk.
    with closing(sqlite3.connect("")) as database:
        try:
            database.execute("CREATE TABLE items (place, item)")
            drawn = ((generator.random(), pickle.dumps(item)) for item in items)
            database.executemany("INSERT INTO items VALUES (?, ?)", drawn)
            for (item,) in database.execute("SELECT item FROM items ORDER BY place"):
                yield pickle.loads(item)
        except sqlite3.OperationalError as error:
            raise UserError(
                f"--shuffle cannot keep its copy of the rows ({error}); "
                "set TMPDIR to a folder with more room"
            ) from error
