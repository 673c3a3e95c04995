"""A time: its place in the day and the week, in its own zone. A moment itself never recurs."""

import datetime
import math

from stream_elm.schema.batch import CLOCK, MOMENT
from stream_elm.schema.encoders import Encoded

_FORMS = CLOCK, CLOCK + 1, CLOCK + 2, MOMENT, MOMENT + 1
_EPOCH = datetime.datetime(1970, 1, 1)
_LATEST_SECONDS = 1e11  # the year 5138; a greater number counts thousandths, or finer


def encode(moment: datetime.datetime) -> Encoded:
    hour, day = moment.hour, moment.weekday()
    angle = (hour + moment.minute / 60) * (math.tau / 24)
    return _FORMS, (math.sin(angle), math.cos(angle), day >= 5, hour, day)


def since_epoch(number: float) -> datetime.datetime | float:
    """Seconds, milliseconds, microseconds or nanoseconds, told by their size. NaN if none fits."""
    for unit in (1, 1e3, 1e6, 1e9):
        if -_LATEST_SECONDS / 10 < number / unit < _LATEST_SECONDS:
            return _EPOCH + datetime.timedelta(seconds=number / unit)
    return math.nan
