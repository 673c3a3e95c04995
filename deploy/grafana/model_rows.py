"""The dashboard's rows about the model and its input."""

from deploy.grafana.panels import bars, graph, histogram, listing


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


def ranking() -> list:
    return [
        graph(
            "Ranking",
            "How well the probabilities put the positive class first, over its last 500 or so "
            "labels. Chance gives a ROC AUC of 50%, and an average precision of the class's share.",
            "percentunit",
            {"ROC AUC": "@roc_auc", "average precision": "@average_precision"},
        ).max(1),
        graph(
            "Calibration",
            "The positive class's mean probability, and its share of the same labels. The "
            "probabilities can be taken at face value while the two agree.",
            "percentunit",
            {"predicted": "@predicted_positive_rate", "observed": "@observed_positive_rate"},
        ),
        graph(
            "Alert rate",
            "The share of recent answers that are the positive class. Needs no labels.",
            "percentunit",
            {"alert rate": "@alert_rate"},
        ),
    ]


def arriving_labels() -> list:
    return [
        graph(
            "Early recall",
            "The share of the last 200 positive labels whose events had raised an alert. It moves "
            "as they arrive, while a held row is scored only when its wait ends.",
            "percentunit",
            {"early recall": "@early_recall"},
            width=12,
        ).max(1),
        graph(
            "Positive labels",
            "Positive labels that meet an answered event in a second, and those of them whose "
            "event had raised an alert.",
            "cps",
            {
                "all": "rate(@positive_labels_total[])",
                "alerted on": "rate(@positive_labels_alerted_total[])",
            },
            width=12,
        ),
    ]


def entities() -> list:
    return [
        listing(
            "Entity faults",
            "With --entity-field: up to 200 sensors that are missing or stuck on one entity, "
            "judged against its own past.",
            "@entity_fault",
            ["entity", "attribute", "kind"],
        ).no_value("None"),
        graph(
            "Count of entity faults",
            "All current faults, whether or not the table lists them.",
            "short",
            {"{{kind}}": "@entity_faults"},
            width=12,
        ).no_value("Needs --entity-field"),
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
        graph(
            "Attributes in quarantine",
            "1 while the guard reads an attribute as missing. Then, for how many entities, if it "
            "holds only for some.",
            "none",
            {
                "{{attribute}}": "@attribute_quarantined > 0",
                "{{attribute}}, entities": "@attribute_quarantined_entities",
            },
            width=6,
        ).no_value("None"),
        listing(
            "Mended attributes",
            "Those that the guard reads under an old name, maps back to an old unit, or has the "
            "model learn afresh.",
            "@attribute_mended",
            ["attribute", "way"],
        ).no_value("None"),
        graph(
            "The guard's actions",
            "In the last hour. With --no-guard, the line `acts` is 0, and they are only reported.",
            "none",
            {"{{kind}}": "increase(@guard_actions_total[1h])", "acts": "@guard_acts"},
            width=6,
        ),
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
            "The ten attributes without which the model would lose most. The mean is 1.",
            "none",
            {"{{attribute}}": "sort_desc(topk(10, @attribute_importance))"},
            {None: "blue"},
        ),
        bars(
            "Vanished attributes",
            "Attributes that the model has retired, with the importance that each had. "
            "From 0.25 up, the loss raises an alert.",
            "none",
            {"{{attribute}}": "sort_desc(topk(10, @attribute_lost_importance))"},
            {None: "yellow", 0.25: "red"},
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
