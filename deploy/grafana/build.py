"""Write the dashboard's JSON. From the repository's root: python -m deploy.grafana.build"""

from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    VariableOption,
    VariableRefresh,
)

from deploy.grafana import model_rows, service_rows
from deploy.grafana.panels import DATASOURCE, promql

DASHBOARD = Path(__file__).parent / "dashboards" / "stream-elm.json"

ROWS = {
    "Health": service_rows.health,
    "Accuracy": model_rows.accuracy,
    "Ranking": model_rows.ranking,
    "Arriving labels": model_rows.arriving_labels,
    "Drift": model_rows.drift,
    "Entities": model_rows.entities,
    "Schema": model_rows.schema,
    "Imbalance": model_rows.imbalance,
    "Service": service_rows.flow,
}


def variable(name: str, selector: str) -> dashboard.QueryVariable:
    choices = dashboard.QueryVariable(name).label(name.capitalize()).datasource(DATASOURCE)
    choices.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
    return choices.query(f"label_values({selector}, {name})")


def annotation(name: str, text: str, colour: str, counter: str) -> dashboard.AnnotationQuery:
    marks = dashboard.AnnotationQuery().name(name).datasource(DATASOURCE).icon_color(colour)
    marks.enable(True).title_format(name).text_format(text).step("15s")
    return marks.expr(promql(f"increase({counter}[]) > 0"))


def render() -> str:
    instances = variable("instance", 'stream_elm_ready{job="$job"}').multi(True).include_all(True)
    instances.all_value(".*").current(VariableOption(text="All", value="$__all"))
    board = (
        dashboard.Dashboard("stream-elm")
        .uid("stream-elm")
        .description("Is the model healthy, what changed, and what to do.")
        .time("now-15m", "now")
        .refresh("10s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(variable("job", "stream_elm_ready"))
        .with_variable(instances)
        .annotation(
            annotation("Schema merges", "An attribute vanished.", "red", "@schema_merges_total")
        )
        .annotation(annotation("Drifts", "The model's error rose.", "orange", "@drifts_total"))
    )
    for title, panels in ROWS.items():
        board.with_row(dashboard.Row(title))
        for panel in panels():
            board.with_panel(panel)
    built = board.build()
    for number, panel in enumerate(built.panels, 1):
        panel.id_val = number
    return JSONEncoder(sort_keys=True, indent=2).encode(built) + "\n"


if __name__ == "__main__":
    DASHBOARD.write_text(render())
