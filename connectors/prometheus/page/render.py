"""Fill the page's template. Jinja escapes every value, so users' text stays text."""

import base64
import hashlib
import re
import time
import zlib
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from connectors.pipeline.monitors.status import Status
from connectors.prometheus.health.conditions import duration
from connectors.prometheus.health.log import TimelineEntry
from connectors.prometheus.health.measures import measures
from connectors.prometheus.health.past import Moment
from connectors.prometheus.health.watch import Health
from connectors.prometheus.labels import label_value
from connectors.prometheus.page import charts, tables, verdicts

_SCRIPT = (files(__package__) / "refresh.js").read_text()
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
HEADERS = [
    ("Content-Type", "text/html; charset=utf-8"),
    ("Cache-Control", "no-store"),
    (
        "Content-Security-Policy",
        f"default-src 'none'; script-src 'sha256-{_SCRIPT_HASH}'; style-src 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'",
    ),
]
# The rate of events is taken over this many of the past's steps: half a minute.
_RATE_STEPS = 6


def render(
    status: Status | None, health: Health | None, logged: Sequence[TimelineEntry], now: float
) -> str:
    """`status` and `health` are None while the service starts. `now` is on the health's clock."""
    shown = status or Status("")
    present = Moment.of(shown, now)
    moments = health.moments if health else (present,)
    earlier = moments[-_RATE_STEPS:][0]
    learning = shown.learning
    densities = learning and learning.model and learning.model.densities
    return _TEMPLATES.get_template("page.html").render(
        status=status,
        now=now,
        verdict=verdicts.on_service(health),
        spells=health.holding if health else (),
        rate=(present.counts.events - earlier.counts.events) / max(now - earlier.at, 1),
        throughput=charts.throughput(moments),
        quality=verdicts.on_quality(learning.monitors) if learning else None,
        measures=measures(learning.monitors) if learning else [],
        attributes=tables.attributes(learning) if learning else [],
        history_in_use=tables.history_in_use(learning) if learning else None,
        chart=charts.density_chart(densities) if densities else None,
        timeline=tables.timeline(learning, logged, health.ended if health else (), now),
        made_at=time.strftime("%H:%M:%S UTC", time.gmtime()),
        script=_SCRIPT,
    )


def _flags(text: str) -> Markup:
    """The text, escaped, with the command line's flags and commands set as code."""
    escaped = re.sub(r"`(stream-elm [a-z]+)`", r"<code>\1</code>", str(escape(text)))
    return Markup(re.sub(r"(?<![\w-])--[a-z][a-z-]*", r"<code>\g<0></code>", escaped))


def _percent(share: float | None) -> str:
    if share is None:
        return "–"
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def _ago(moment: float) -> str:
    return f"{duration(time.time() - moment)} ago"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "percent": _percent,
    "ago": _ago,
    "duration": duration,
    "checksum": _checksum,
    "flags": _flags,
    "name": label_value,
    "n": "{:,.0f}".format,
}
