import itertools
import json

from deploy.grafana.build import DASHBOARD, render

PANELS = json.loads(DASHBOARD.read_text())["panels"]


def test_the_committed_json_is_current():
    assert DASHBOARD.read_text() == render(), "run: python -m deploy.grafana.build"


def test_every_panel_has_a_unit_a_description_and_the_chosen_data_source():
    for panel in PANELS:
        if panel["type"] != "row":
            assert panel["description"], panel["title"]
            assert panel["fieldConfig"]["defaults"]["unit"], panel["title"]
            assert panel["datasource"]["uid"] == "${datasource}", panel["title"]
            assert all('job="$job"' in target["expr"] for target in panel["targets"])


def test_the_panels_fill_the_grid_without_overlapping():
    cells = [
        cell
        for at in (panel["gridPos"] for panel in PANELS)
        for cell in itertools.product(
            range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(len(cells) // 24), range(24)))
