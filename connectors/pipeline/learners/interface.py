"""What the pipeline asks of Star-ELM, or of a River classifier in its place."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from connectors.pipeline.packing import KeptRow
from connectors.pipeline.records import Row
from connectors.pipeline.settings import Class
from stream_elm.serving import Answers, Batch, Change, Description, Scorer

Rows = Any  # what `read` and `gather` give: a Batch for Star-ELM, and dicts for River


class Saved(NamedTuple):
    head: bytes  # all but the large tables
    changes: bytes | None  # their rows that have changed
    mark: int  # their clock


Dumps = Callable[[], Saved]


class Learner(Protocol):
    model: Any

    @property
    def revision(self) -> int: ...
    @property
    def mark(self) -> int: ...
    @property
    def label_delay(self) -> int: ...
    def classes(self) -> list[Hashable]: ...
    def read(self, rows: Sequence[Row]) -> Rows: ...
    def columns(self, rows: Rows) -> Batch:
        """For the monitors."""

    def keep(self, rows: Rows, answers: Answers) -> Sequence[KeptRow]:
        """Each row as it was answered, to wait for its label."""

    def gather(self, kept: Sequence[KeptRow]) -> Rows: ...
    def observe(self, rows: Rows) -> None: ...
    def answer(self, rows: Rows) -> Answers: ...
    def presume(self, rows: Rows, default: Class) -> None: ...
    def correct(self, rows: Rows, labels: Sequence[Class], default: Class) -> None: ...
    def learn(
        self, rows: Rows, labels: Sequence[Class], weights: Sequence[float], presumed: bool = False
    ) -> int:
        """Returns how many of the rows it learned."""

    def set_label_delay(self, rows: int) -> None: ...
    def new_changes(self) -> list[Change]: ...
    def describe(self) -> Description | None: ...
    def scorer(self) -> Scorer | None: ...
    def dumps(self) -> bytes:
        """A whole model file."""

    def freeze(self, since: int) -> Dumps:
        """Set the model aside as it is now. Any thread may then call the result."""
