"""A small seeded table, ways to save it, and the file commands run in this process."""

import csv
import io
import json
import random

from click.testing import CliRunner

from connectors.cli.main import main
from connectors.files.examples import open_examples
from connectors.files.settings import FileSettings
from connectors.pipeline.settings import ModelSettings


def payments(count=60):
    """Rows of numbers, text and booleans, with gaps. Heat and amount decide the outcome."""
    rng = random.Random(1)
    rows = []
    for n in range(count):
        heat, amount = round(rng.gauss(5, 12), 2), round(rng.lognormvariate(7, 1), 2)
        fraud = heat + amount / 500 + rng.gauss(0, 3) > 16
        rows.append(
            {
                "id": 1000 + n,
                "heat": heat,
                "amount": amount,
                "visits": None if n % 11 == 7 else rng.randint(0, 4000),
                "city": rng.choice(["Zürich", "São Paulo", "Oslo", "New York"]),
                "member": rng.random() < 0.5,
                "outcome": "fraud" if fraud else "ok",
            }
        )
    return rows


def as_csv(rows, spell=lambda value: value, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n", **dialect})
    writer.writerow(rows[0])
    writer.writerows(map(spell, row.values()) for row in rows)
    return text.getvalue()


def as_json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def save(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path, nominal=(), **settings):
    """The file's rows as `payments` makes them, and the warnings."""
    settings = FileSettings(str(path), **{"label": "outcome", **settings})
    with open_examples(settings, ModelSettings(nominal_attributes=tuple(nominal))) as examples:
        rows = [{"id": e.id, **e.attributes, "outcome": e.label} for e in examples]
    return rows, examples.warnings


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def report(path, *flags):
    result = run("evaluate", path, "--label=outcome", "--json", *flags)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def answers(path, *flags):
    """The report, and the rows of --predictions."""
    written = path.with_name("answers.csv")
    found = report(path, *flags, f"--predictions={written}")
    with written.open(encoding="utf-8", newline="") as file:
        return found, list(csv.DictReader(file))


def refusal(*arguments):
    """The one line with which a command fails."""
    result = run(*arguments)
    assert result.exit_code != 0
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line
