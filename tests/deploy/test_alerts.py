import json
import re

import yaml

from connectors.cli import rollback, serve
from connectors.prometheus.health.conditions import KINDS
from deploy.grafana.build import DASHBOARD
from tests.support.deploy import DEPLOY, ROOT
from tests.support.tools import run_tool

FOLDER = DEPLOY / "prometheus"
GROUPS = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
RUNBOOK = (ROOT / "docs/runbook.md").read_text()


def test_promtool_accepts_the_configuration_and_passes_the_rules_cases():
    run_tool("promtool", "check", "config", FOLDER / "prometheus.yml")
    run_tool("promtool", "test", "rules", FOLDER / "alerts.test.yml")


def test_every_alert_has_a_case_in_which_it_fires():
    tests = yaml.safe_load((FOLDER / "alerts.test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == ALERTS.keys()


def test_the_rules_agree_with_the_list_of_conditions():
    severities = {"bad": "critical", "warn": "warning"}
    for name, kind in KINDS.items():
        assert bool(kind.alert) == (kind.level in severities and name != "logged_warning")
        if kind.alert:
            rule = ALERTS[kind.alert]
            read = re.search(r'stream_elm_condition\{condition=~?"(.*?)"', rule["expr"])[1]
            assert name in read.split("|")
            assert set(read.split("|")) <= KINDS.keys()
            assert rule["labels"]["severity"] == severities[kind.level]

    page = (ROOT / "docs/monitoring.md").read_text()
    unlisted = page.partition("These alerts have no condition")[2].partition("\n\n")[0]
    others = ALERTS.keys() - {kind.alert for kind in KINDS.values()}
    assert others == set(re.findall(r"StreamElm\w+", unlisted))


def test_every_alert_links_to_its_own_section_of_the_runbook():
    sections = re.findall(r"^### (\w+)$", RUNBOOK, re.MULTILINE)
    assert sections == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"


def test_the_runbook_names_only_flags_and_panels_that_exist():
    options = [*serve.command.params, *rollback.command.params]
    flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    assert set() < set(re.findall(r"--\w[\w-]*", RUNBOOK)) <= flags
    titles = {panel["title"] for panel in json.loads(DASHBOARD.read_text())["panels"]}
    assert set() < set(re.findall(r"(?<!\*)\*(\w[\w ]*)\*", RUNBOOK)) <= titles
