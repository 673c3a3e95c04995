"""Sort or shuffle any number of rows, in flat memory."""

import pickle
import random
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import TypeVar

from connectors.errors import UserError

T = TypeVar("T")


def shuffled(items: Iterable[T]) -> Iterator[T]:
    """The order is the same in every run, so that what-ifs can be compared."""
    generator = random.Random(1)
    return sorted_on_disk(items, lambda item: generator.random(), "--shuffle")


def sorted_on_disk(items: Iterable[T], key: Callable[[T], float], purpose: str) -> Iterator[T]:
    """Yield the items by rising key, and equal ones as they came. `purpose` is for a message."""
    # With no name, SQLite keeps the table in a private temporary file, and sorts on disk.
    with closing(sqlite3.connect("")) as database:
        try:
            database.execute("CREATE TABLE items (place, item)")
            keyed = ((key(item), pickle.dumps(item)) for item in items)
            database.executemany("INSERT INTO items VALUES (?, ?)", keyed)
            for (item,) in database.execute("SELECT item FROM items ORDER BY place, rowid"):
                yield pickle.loads(item)
        except sqlite3.OperationalError as error:
            raise UserError(
                f"{purpose} cannot keep its copy of the rows ({error}); "
                "set TMPDIR to a folder with more room"
            ) from error
