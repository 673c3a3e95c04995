"""A class's name leads to one class, so that a search or a traceback is never ambiguous."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_class_name_is_used_twice():
    places = defaultdict(list)
    for package in ("stream_elm", "connectors"):
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.ClassDef):
                    places[node.name].append(f"{path.relative_to(ROOT)}:{node.lineno}")

    assert {"StarELMClassifier", "Coordinator"} <= places.keys()  # both packages were read
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
