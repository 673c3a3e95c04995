"""The dashboard's rows about the model: accuracy, drift, the schema and imbalance."""

from deploy.grafana.panels import bars, graph, histogram


def accuracy() -> list:
    right = "rate(@true_positives_total[])"
    return [
        graph(
            "Accuracy and the baseline",
            "Served predictions against their labels, over the last 1,000 labels. The baseline "
            "repeats the last label known when the event came; a useful model beats it.",
            "percentunit",
            {
                "accuracy": "@accuracy",
                "balanced accuracy": "@balanced_accuracy",
                "previous label": "@baseline_accuracy",
            },
        ).max(1),
        graph(
            "Precision by class",
            "The share of a class's predictions that were right. Widen the time range to smooth "
            "a rare class.",
            "percentunit",
            {"{{class}}": f"{right} / ({right} + rate(@false_positives_total[]) > 0)"},
        ).max(1),
        graph(
            "Recall by class",
            "The share of a class's labels that were predicted. Widen the time range to smooth "
            "a rare class.",
            "percentunit",
            {"{{class}}": f"{right} / (rate(@scored_total[]) > 0)"},
        ).max(1),
    ]


def drift() -> list:
    return [
        graph(
            "Attribute drift",
            "The ten attributes whose last 500 values differ most from earlier ones: 0 is alike, "
            "1 is nothing in common, and chance gives about 0.06. Needs no labels.",
            "none",
            {"{{attribute}}": "topk(10, @attribute_drift_score)"},
            width=12,
        ).max(1),
        graph(
            "Prediction drift",
            "The same score for the mix of classes answered. Needs no labels.",
            "none",
            {"predictions": "@prediction_drift_score"},
            width=12,
        ).max(1),
        graph(
            "Drift alarms",
            "Scores that were unusual for their own stream, and rises in the model's error. "
            "Only the last needs labels, and the model answers it by turning to the recent rows.",
            "short",
            {
                "attributes": "sum(increase(@attribute_drifts_total[]))",
                "predictions": "increase(@prediction_drifts_total[])",
                "error": "increase(@drifts_total[])",
            },
            width=12,
        ),
        graph(
            "Stuck sensors",
            "1 while an attribute that used to vary repeats one value. Empty when none does.",
            "none",
            {"{{attribute}}": "@attribute_stuck > 0"},
            width=12,
        ).no_value("None stuck"),
    ]


def schema() -> list:
    return [
        graph(
            "Active attributes",
            "How many attributes the model uses. Each fall is a schema merge, marked in red.",
            "none",
            {"active": "@attributes_active"},
            width=6,
        ).decimals(0),
        graph(
            "Presence",
            "The share of recent events that hold each attribute; the ten least present.",
            "percentunit",
            {"{{attribute}}": "bottomk(10, @attribute_presence)"},
            width=6,
        ).max(1),
        bars(
            "Importance",
            "The ten attributes that move the model's output most. The mean is 1.",
            "none",
            {"{{attribute}}": "sort_desc(topk(10, @attribute_importance))"},
            {None: "blue"},
        ),
        bars(
            "Vanished attributes",
            "Attributes that the model has retired, with the importance that each had. "
            "From 1 up it mattered more than the average.",
            "none",
            {"{{attribute}}": "sort_desc(topk(10, @attribute_lost_importance))"},
            {None: "yellow", 1: "red"},
        ).no_value("None vanished"),
    ]


def imbalance() -> list:
    def shares(counter: str) -> str:
        each = f"rate({counter}[])"
        return f"{each} / ignoring(class) group_left() (sum without(class) ({each}) > 0)"

    return [
        graph(
            "Class shares",
            "Each class's share of the labels and of the answers. A balanced threshold answers "
            "a rare class more often than it occurs.",
            "percentunit",
            {
                "{{class}} labelled": shares("@scored_total"),
                "{{class}} answered": shares("@predictions_total"),
            },
        ).max(1),
        histogram(
            "Score densities",
            "Where the rows of the positive (or rarest) class score, and where the rest do. The "
            "threshold is at 0: from there up, that class is answered. Overlap means errors.",
            "percentunit",
            "sum by (class, bin) (@score_density)",
        ),
        graph(
            "Threshold",
            "The cut on each class's calibrated probability. The lower it is, the more readily "
            "the class is answered.",
            "percentunit",
            {"{{class}}": "@threshold"},
        ).max(1),
    ]
