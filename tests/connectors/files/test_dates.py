"""A column's spelling of dates is settled once, or else the user is told what to give."""

from datetime import datetime, timedelta

import pytest

from connectors.errors import UserError
from connectors.files.examples import open_examples
from connectors.files.settings import FileSettings
from connectors.pipeline.settings import AttributeSettings, ModelSettings
from stream_elm import load
from tests.support.files import as_csv, as_json_lines, refusal, report, save

START = datetime(2026, 3, 2)
MOMENTS = [START + timedelta(minutes=397 * n) for n in range(120)]  # They reach April.
EARLY = MOMENTS[:30]  # No day is past the 12th.
DAY_FIRST = "%d/%m/%Y %H:%M"


def spelt(moments, pattern):
    return [moment.strftime(pattern) for moment in moments]


def written(tmp_path, spell=as_csv, **columns):
    rows = [
        {**dict(zip(columns, cells, strict=True)), "amount": n % 7, "outcome": n % 2}
        for n, cells in enumerate(zip(*columns.values(), strict=True))
    ]
    return save(tmp_path / "dates.txt", spell(rows))


def times_read(path, attributes=None, **model):
    settings = FileSettings(str(path), "outcome")
    with open_examples(settings, ModelSettings(**model), attributes) as examples:
        return [example.attributes["when"] for example in examples], examples.warnings


def iso(moments):
    return [moment.isoformat() for moment in moments]


@pytest.mark.parametrize("spell", [as_csv, as_json_lines])
@pytest.mark.parametrize(
    "pattern",
    [
        DAY_FIRST,
        "%m/%d/%Y %I:%M:%S %p",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y %H:%M",
        "%Y/%m/%d %H:%M",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S",
    ],
)
def test_a_local_spelling_is_a_time(tmp_path, pattern, spell):
    path = written(tmp_path, spell, when=spelt(MOMENTS, pattern))
    assert times_read(path) == (iso(MOMENTS), [])


def test_an_ambiguous_column_asks_for_the_flag(tmp_path):
    cells = spelt(EARLY, DAY_FIRST)
    path = written(tmp_path, when=cells)
    found, (warning,) = times_read(path)
    assert found == cells
    assert f"--time-format {DAY_FIRST!r}" in warning
    assert times_read(path, time_format=DAY_FIRST) == (iso(EARLY), [])


def test_another_column_settles_the_order_of_day_and_month(tmp_path):
    path = written(tmp_path, when=spelt(EARLY, DAY_FIRST), due=spelt(MOMENTS[-30:], "%d/%m/%Y"))
    assert times_read(path) == (iso(EARLY), [])


@pytest.mark.parametrize(("pattern", "named"), [(DAY_FIRST, ()), ("%Y-%m-%dT%H:%M:%S", ("when",))])
def test_an_odd_cell_is_missing_and_reported(tmp_path, pattern, named):
    cells = ["not recorded", *spelt(MOMENTS, pattern)]
    found, (warning,) = times_read(written(tmp_path, when=cells), time_attributes=named)
    assert found == [None, *iso(MOMENTS)]
    assert "line 2 has 'not recorded'" in warning


@pytest.mark.parametrize(("pattern", "named"), [("%d/%m/%y", ()), ("day %j", ("when",))])
def test_an_unknown_spelling_is_reported(tmp_path, pattern, named):
    path = written(tmp_path, when=spelt(MOMENTS, pattern))
    _, (warning,) = times_read(path, time_attributes=named)
    assert "--time-format" in warning


def test_codes_and_ignored_columns_are_left_alone(tmp_path):
    cells = spelt(MOMENTS, DAY_FIRST)
    path = written(tmp_path, when=cells)
    assert times_read(path, nominal_attributes=("when",)) == (cells, [])
    path = written(tmp_path, when=spelt(EARLY, DAY_FIRST))
    assert times_read(path, AttributeSettings(ignore=("when",)))[1] == []
    versions = [f"1.{n % 9}.{10 + n}" for n in range(30)]
    assert times_read(written(tmp_path, when=versions)) == (versions, [])


def test_a_spreadsheets_days_are_read_when_the_flag_says_so(tmp_path):
    days = [round(46_083 + (moment - START) / timedelta(days=1), 6) for moment in MOMENTS]
    path = written(tmp_path, when=days)
    _, (warning,) = times_read(path, time_attributes=("when",))
    assert "--time-format spreadsheet" in warning
    found = times_read(path, time_attributes=("when",), time_format="spreadsheet")
    assert found == (iso(MOMENTS), [])


def waits(tmp_path, moments, pattern):
    known = [moment + timedelta(days=45) for moment in moments]
    path = written(tmp_path, when=spelt(moments, pattern), known=spelt(known, pattern))
    settings = FileSettings(str(path), "outcome", event_time="when", label_time="known")
    with open_examples(settings) as examples:
        return {example.times[1] - example.times[0] for example in examples}


@pytest.mark.parametrize("pattern", ["%Y%m%d", "%Y%m%d%H%M%S", DAY_FIRST, "%Y-%m-%d %H:%M:%S UTC"])
def test_the_times_of_events_and_labels_are_read_alike(tmp_path, pattern):
    assert waits(tmp_path, MOMENTS, pattern) == {45 * 86_400}


def test_ambiguous_times_cannot_date_the_rows(tmp_path):
    with pytest.raises(UserError, match=r"cannot be told apart.*--time-format"):
        waits(tmp_path, [datetime(2026, 3, 1)] * 9, "01/%m/%Y")


def test_a_saved_model_reads_the_files_own_spelling(tmp_path):
    path = written(tmp_path, when=spelt(MOMENTS, DAY_FIRST))
    found = report(path, f"--save={tmp_path / 'model.elm'}")
    assert found["attribute_kinds"]["when"] == "time"
    assert load(tmp_path / "model.elm").time_format == DAY_FIRST


def test_a_pattern_that_reads_no_date_is_refused(tmp_path):
    path = written(tmp_path, when=iso(EARLY))
    assert "--time-format" in refusal("evaluate", path, "--time-format=dd/MM/yyyy")


def test_an_initial_model_reads_dates_by_its_own_pattern(tmp_path):
    path = written(tmp_path, when=spelt(EARLY, DAY_FIRST))
    model = tmp_path / "model.elm"
    report(path, f"--time-format={DAY_FIRST}", f"--save={model}")
    assert report(path, f"--initial-model={model}")["warnings"] == []
    other = written(tmp_path, when=spelt(MOMENTS, "%d %b %Y"))
    (warning,) = report(other, f"--initial-model={model}")["warnings"]
    assert "was read as text" in warning
