# promtool test rules deploy/prometheus/alerts.test.yml
# In each case the "bad" job must fire, and its near misses must not.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'stream_elm_accuracy{job="bad"}', values: 0.9x120 0.7x60}
      - {series: 'stream_elm_accuracy{job="dip"}', values: 0.9x120 0.85x60}
      - {series: 'stream_elm_accuracy{job="always-low"}', values: 0.6x180}
    alert_rule_test:
      - {alertname: StreamElmAccuracyFell, eval_time: 125m}
      - alertname: StreamElmAccuracyFell
        eval_time: 135m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: Accuracy is 70%, over 10 points below the last day's.
              runbook: docs/runbook.md#streamelmaccuracyfell

  - interval: 1m
    input_series:
      - {series: 'stream_elm_scored_total{job="bad", class="fraud"}', values: 0+10x240}
      - {series: 'stream_elm_true_positives_total{job="bad", class="fraud"}', values: 0+9x120 1080+2x120}
      - {series: 'stream_elm_scored_total{job="bad", class="fair"}', values: 0+1000x240}
      - {series: 'stream_elm_true_positives_total{job="bad", class="fair"}', values: 0+990x240}
      - {series: 'stream_elm_scored_total{job="too-few", class="fraud"}', values: 0+1x240}
      - {series: 'stream_elm_true_positives_total{job="too-few", class="fraud"}', values: 0+1x120 120x120}
    alert_rule_test:
      - {alertname: StreamElmRecallFell, eval_time: 120m}
      - alertname: StreamElmRecallFell
        eval_time: 180m
        exp_alerts:
          - exp_labels: {job: bad, class: fraud, severity: warning}
            exp_annotations:
              summary: Recall of class fraud is over 20 points below the last day's.
              runbook: docs/runbook.md#streamelmrecallfell

  - interval: 1m
    input_series:
      - {series: 'stream_elm_attribute_lost_importance{job="bad", attribute="amount"}', values: _x10 0.4x120}
      - {series: 'stream_elm_attribute_lost_importance{job="bad", attribute="colour"}', values: _x10 0.2x120}
      - {series: 'stream_elm_condition{job="bad", condition="attribute_lost"}', values: 0x9 1x120}
    alert_rule_test:
      - alertname: StreamElmImportantAttributeVanished
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: bad, attribute: amount, severity: warning}
            exp_annotations:
              summary: Attribute amount no longer arrives.
              runbook: docs/runbook.md#streamelmimportantattributevanished
      - {alertname: StreamElmImportantAttributeVanished, eval_time: 75m}

  - interval: 1m
    input_series:
      - {series: 'stream_elm_attribute_drifts_total{job="bad", attribute="amount"}', values: 3x20 4x40}
      - {series: 'stream_elm_attribute_importance{job="bad", attribute="amount"}', values: 2x60}
      - {series: 'stream_elm_attribute_drifts_total{job="bad", attribute="colour"}', values: 0x20 1x40}
      - {series: 'stream_elm_attribute_importance{job="bad", attribute="colour"}', values: 0.2x60}
      - {series: 'stream_elm_condition{job="bad", condition="attribute_drift"}', values: 0x20 1x14 0x25}
      - {series: 'stream_elm_condition{job="bad", condition="prediction_drift"}', values: 0x20 1x14 0x25}
      - {series: 'stream_elm_condition{job="long-ago", condition="prediction_drift"}', values: 0x60}
    alert_rule_test:
      - alertname: StreamElmAttributeDrift
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: bad, attribute: amount, severity: warning}
            exp_annotations:
              summary: The values of attribute amount have changed.
              runbook: docs/runbook.md#streamelmattributedrift
      - {alertname: StreamElmAttributeDrift, eval_time: 40m}
      - alertname: StreamElmPredictionDrift
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: The mix of classes answered has changed.
              runbook: docs/runbook.md#streamelmpredictiondrift

  - interval: 1m
    input_series:
      - {series: 'stream_elm_attribute_stuck{job="bad", attribute="pressure"}', values: 0x5 1x10}
      - {series: 'stream_elm_attribute_stuck{job="brief", attribute="pressure"}', values: 0x10 1x5}
      - {series: 'stream_elm_condition{job="bad", condition="attribute_stuck"}', values: 0x5 1x10}
      - {series: 'stream_elm_condition{job="brief", condition="attribute_stuck"}', values: 0x10 1x5}
    alert_rule_test:
      - alertname: StreamElmSensorStuck
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: bad, attribute: pressure, severity: warning}
            exp_annotations:
              summary: Attribute pressure is stuck at one value.
              runbook: docs/runbook.md#streamelmsensorstuck

  - interval: 1m
    input_series:
      - {series: 'stream_elm_attribute_stuck{job="bad", attribute="heat"}', values: 0x5 1x10 0x300}
      - {series: 'stream_elm_attribute_quarantined{job="bad", attribute="heat"}', values: 0x5 1x10 0x300}
      - {series: 'stream_elm_attribute_quarantined{job="brief", attribute="heat"}', values: 0x10 1x2 0x300}
      - {series: 'stream_elm_attribute_mended{job="bad", attribute="temp_c", way="renamed"}', values: _x10 1x300}
      - {series: 'stream_elm_condition{job="bad", condition="attribute_quarantined"}', values: 0x5 1x10 0x300}
      - {series: 'stream_elm_condition{job="brief", condition="attribute_quarantined"}', values: 0x10 1x2 0x300}
      - {series: 'stream_elm_condition{job="bad", condition="attribute_mended"}', values: 0x9 1x300}
    alert_rule_test:
      - {alertname: StreamElmSensorStuck, eval_time: 12m}
      - alertname: StreamElmAttributeQuarantined
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: bad, attribute: heat, severity: warning}
            exp_annotations:
              summary: Attribute heat has gone wrong, and is in quarantine.
              runbook: docs/runbook.md#streamelmattributequarantined
      - {alertname: StreamElmAttributeQuarantined, eval_time: 20m}
      - alertname: StreamElmAttributeMended
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: bad, attribute: temp_c, way: renamed, severity: warning}
            exp_annotations:
              summary: Attribute temp_c has changed its name or its scale (renamed).
              runbook: docs/runbook.md#streamelmattributemended
      - {alertname: StreamElmAttributeMended, eval_time: 260m}

  - interval: 1m
    input_series:
      - {series: 'stream_elm_condition{job="bad", condition="labels_stopped"}', values: 0x70 1x40}
      - {series: 'stream_elm_condition{job="brief", condition="labels_stopped"}', values: 0x88 1x1 0x20}
    alert_rule_test:
      - {alertname: StreamElmLabelsStopped, eval_time: 60m}
      - alertname: StreamElmLabelsStopped
        eval_time: 90m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: Events arrive, but labels have stopped.
              runbook: docs/runbook.md#streamelmlabelsstopped

  - interval: 1m
    input_series:
      - {series: 'stream_elm_condition{job="bad", condition="labels_unmatched"}', values: 0 1x30}
      - {series: 'stream_elm_condition{job="brief", condition="labels_unmatched"}', values: 0x10 1x20}
    alert_rule_test:
      - alertname: StreamElmLabelsUnmatched
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: Most labels find no event with their id.
              runbook: docs/runbook.md#streamelmlabelsunmatched

  - interval: 1m
    input_series:
      - {series: 'stream_elm_labels_total{job="bad"}', values: 0+1000x30}
      - {series: 'stream_elm_joins_total{job="bad", outcome="late"}', values: 0+50x30}
      - {series: 'stream_elm_joins_total{job="bad", outcome="orphaned"}', values: 0+1x30}
      - {series: 'stream_elm_joins_total{job="bad", outcome="expired"}', values: 0+5000x30}
      - {series: 'stream_elm_condition{job="bad", condition="labels_lost"}', values: 1x30}
    alert_rule_test:
      - alertname: StreamElmJoinsDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, outcome: late, severity: warning}
            exp_annotations:
              summary: Labels are being lost in the join (late).
              runbook: docs/runbook.md#streamelmjoinsdropped

  - interval: 1m
    input_series:
      - {series: 'stream_elm_consumer_lag_messages{job="bad", topic="events"}', values: 0+1000x30}
      - {series: 'stream_elm_consumer_lag_messages{job="catching-up", topic="events"}', values: 90000-1000x30}
      - {series: 'stream_elm_consumer_lag_messages{job="small", topic="events"}', values: 0+10x30}
      - {series: 'stream_elm_condition{job="bad", condition="falling_behind"}', values: 0 1x30}
      - {series: 'stream_elm_condition{job="catching-up", condition="falling_behind"}', values: 0x30}
    alert_rule_test:
      - alertname: StreamElmLagGrows
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: bad, topic: events, severity: warning}
            exp_annotations:
              summary: The service is falling behind on topic events.
              runbook: docs/runbook.md#streamelmlaggrows

  - interval: 1m
    input_series:
      - {series: 'stream_elm_rejected_by_reason_total{job="bad", reason="bad_json"}', values: 0x5 1x30}
      - {series: 'stream_elm_rejected_by_reason_total{job="bad", reason="too_large"}', values: 7x35}
      - {series: 'stream_elm_condition{job="bad", condition="rejecting"}', values: 0x5 1x4 0x25}
    alert_rule_test:
      - alertname: StreamElmDeadLetters
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: bad, reason: bad_json, severity: warning}
            exp_annotations:
              summary: Messages cannot be read (bad_json).
              runbook: docs/runbook.md#streamelmdeadletters
      - {alertname: StreamElmDeadLetters, eval_time: 25m}

  - interval: 1m
    input_series:
      - {series: 'stream_elm_skipped_total{job="bad", reason="deleted_unread"}', values: 500x90}
      - {series: 'stream_elm_skipped_total{job="bad", reason="filtered"}', values: 0+10x90}
    alert_rule_test:
      - alertname: StreamElmMessagesLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: bad, reason: deleted_unread, severity: critical}
            exp_annotations:
              summary: Kafka deleted messages before the service had read them.
              runbook: docs/runbook.md#streamelmmessageslost
      - {alertname: StreamElmMessagesLost, eval_time: 70m}

  - interval: 1m
    input_series:
      - {series: 'stream_elm_condition{job="bad", condition="not_saving"}', values: 0x5 1x15}
      - {series: 'stream_elm_condition{job="slow", condition="not_saving"}', values: 0x20}
    alert_rule_test:
      - alertname: StreamElmCheckpointStale
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: No checkpoint has been completed for minutes.
              runbook: docs/runbook.md#streamelmcheckpointstale

  - interval: 1m
    input_series:
      - {series: 'stream_elm_learned_total{job="no-labels", instance="learner"}', values: 10x20}
      - {series: 'stream_elm_condition{job="bad", instance="scorer", condition="model_stale"}', values: 0x5 1x15}
      - {series: 'stream_elm_condition{job="no-labels", instance="scorer", condition="model_stale"}', values: 0x5 1x15}
    alert_rule_test:
      - alertname: StreamElmSnapshotStale
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: bad, instance: scorer, severity: warning}
            exp_annotations:
              summary: The model snapshot has not been renewed for minutes.
              runbook: docs/runbook.md#streamelmsnapshotstale

  - interval: 1m
    input_series:
      - {series: 'stream_elm_condition{job="bad", condition="stalled"}', values: 0 0 1 1}
      - {series: 'stream_elm_condition{job="slow", condition="stalled"}', values: 0x3}
    alert_rule_test:
      - alertname: StreamElmLoopStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: The process is up, but its loop has not turned for a minute.
              runbook: docs/runbook.md#streamelmloopstalled

  - interval: 1m
    input_series:
      - {series: 'stream_elm_condition{job="bad", condition="starting"}', values: 0 1 0x9}
      - {series: 'stream_elm_condition{job="bad", condition="not_ready"}', values: 0 0 1x9}
      - {series: 'stream_elm_condition{job="restarted", condition="starting"}', values: 0x5 1x3 0}
    alert_rule_test:
      - alertname: StreamElmNotReady
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: The service is not ready; its /readyz says why.
              runbook: docs/runbook.md#streamelmnotready

  - interval: 1m
    input_series:
      - {series: 'stream_elm_ready{job="bad"}', values: 1x5 stale}
      - {series: 'up{job="bad"}', values: 1x5 0x20}
      - {series: 'stream_elm_ready{job="gone", instance="a"}', values: 1x5 stale}
      - {series: 'up{job="gone", instance="a"}', values: 1x5 stale}
      - {series: 'stream_elm_ready{job="moved", instance="a"}', values: 1x5 stale}
      - {series: 'up{job="moved", instance="b"}', values: _x5 1x20}
      - {series: 'up{job="not-ours"}', values: 0x25}
    alert_rule_test:
      - alertname: StreamElmDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: The service cannot be scraped.
              runbook: docs/runbook.md#streamelmdown
          - exp_labels: {job: gone, severity: critical}
            exp_annotations:
              summary: The service cannot be scraped.
              runbook: docs/runbook.md#streamelmdown

  - interval: 1m
    input_series:
      - {series: 'stream_elm_average_precision{job="bad"}', values: 0.6x120 0.4x60}
      - {series: 'stream_elm_roc_auc{job="bad"}', values: 0.95x180}
      - {series: 'stream_elm_average_precision{job="bad-auc"}', values: 0.05x120 0.02x60}
      - {series: 'stream_elm_roc_auc{job="bad-auc"}', values: 0.8x120 0.7x60}
      - {series: 'stream_elm_average_precision{job="dip"}', values: 0.6x120 0.5x60}
      - {series: 'stream_elm_roc_auc{job="dip"}', values: 0.95x120 0.92x60}
    alert_rule_test:
      - {alertname: StreamElmRankingFell, eval_time: 130m}
      - alertname: StreamElmRankingFell
        eval_time: 140m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: The positive class is ranked clearly worse than over the last day.
              runbook: docs/runbook.md#streamelmrankingfell
          - exp_labels: {job: bad-auc, severity: warning}
            exp_annotations:
              summary: The positive class is ranked clearly worse than over the last day.
              runbook: docs/runbook.md#streamelmrankingfell

  - interval: 1m
    input_series:
      - {series: 'stream_elm_entity_fault{job="bad", entity="pump-7", attribute="heat", kind="stuck"}', values: 1x250}
      - {series: 'stream_elm_entity_fault{job="brief", entity="pump-8", attribute="heat", kind="missing"}', values: _x7 1x2 stale}
      - {series: 'stream_elm_condition{job="bad", condition="entity_fault"}', values: 1x250}
      - {series: 'stream_elm_condition{job="brief", condition="entity_fault"}', values: 0x6 1x2 0}
    alert_rule_test:
      - {alertname: StreamElmEntityFault, eval_time: 245m}
      - alertname: StreamElmEntityFault
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, entity: pump-7, attribute: heat, kind: stuck, severity: warning}
            exp_annotations:
              summary: Attribute heat of pump-7 is stuck.
              runbook: docs/runbook.md#streamelmentityfault

  - interval: 1m
    input_series:
      - {series: 'stream_elm_attribute_unreadable_total{job="bad", attribute="amount"}', values: _x10 50+50x20}
      - {series: 'stream_elm_attribute_unreadable_total{job="bad", attribute="once"}', values: _x10 1x20}
      - {series: 'stream_elm_condition{job="bad", condition="attribute_unreadable"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: StreamElmAttributeUnreadable, eval_time: 9m}
      - alertname: StreamElmAttributeUnreadable
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: bad, attribute: amount, severity: warning}
            exp_annotations:
              summary: The values of attribute amount cannot be read.
              runbook: docs/runbook.md#streamelmattributeunreadable

  - interval: 1m
    input_series:
      - {series: 'stream_elm_scored_total{job="bad", class="fraud"}', values: 0+5x120}
      - {series: 'stream_elm_scored_total{job="rare", class="fair"}', values: 0+500x120}
      - {series: 'stream_elm_balanced_accuracy{job="rare"}', values: 0.9x5 stale}
    alert_rule_test:
      - {alertname: StreamElmOneClassLabelled, eval_time: 30m}
      - alertname: StreamElmOneClassLabelled
        eval_time: 90m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: All labels are of one class.
              runbook: docs/runbook.md#streamelmoneclasslabelled

  - interval: 1m
    input_series:
      - {series: 'stream_elm_condition{job="bad", condition="nothing_joins"}', values: 0 1x30}
      - {series: 'stream_elm_condition{job="brief", condition="nothing_joins"}', values: 0x7 1x20}
    alert_rule_test:
      - {alertname: StreamElmNothingJoins, eval_time: 3m}
      - alertname: StreamElmNothingJoins
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: Labels arrive, and none meets its event.
              runbook: docs/runbook.md#streamelmnothingjoins

  - interval: 1m
    input_series:
      - {series: 'stream_elm_early_recall{job="bad"}', values: 0.8x120 0.5x60}
      - {series: 'stream_elm_positive_labels_total{job="bad"}', values: 400+1x181}
      - {series: 'stream_elm_early_recall{job="noisy"}', values: 0.8x120 0.7x60}
      - {series: 'stream_elm_positive_labels_total{job="noisy"}', values: 400+1x181}
      - {series: 'stream_elm_early_recall{job="new"}', values: 1x120 0.5x60}
      - {series: 'stream_elm_positive_labels_total{job="new"}', values: 1x120 2x60}
    alert_rule_test:
      - {alertname: StreamElmEarlyRecallFell, eval_time: 125m}
      - alertname: StreamElmEarlyRecallFell
        eval_time: 150m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: Early recall is over 20 points below the last week's.
              runbook: docs/runbook.md#streamelmearlyrecallfell

  - interval: 1m
    input_series:
      - {series: 'stream_elm_condition{job="bad", condition="most_rejected"}', values: 0 1x30}
      - {series: 'stream_elm_condition{job="some", condition="rejecting"}', values: 0 1x30}
    alert_rule_test:
      - alertname: StreamElmMostRejected
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: Most messages cannot be read.
              runbook: docs/runbook.md#streamelmmostrejected

  - interval: 1m
    input_series:
      - {series: 'stream_elm_condition{job="bad", instance="a", condition="not_following"}', values: 0x5 1x30}
      - {series: 'stream_elm_condition{job="bad", instance="b", condition="not_following"}', values: 0x9 1 0x30}
    alert_rule_test:
      - {alertname: StreamElmScorerNotFollowing, eval_time: 7m}
      - alertname: StreamElmScorerNotFollowing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, instance: a, severity: warning}
            exp_annotations:
              summary: New snapshots no longer reach a scorer.
              runbook: docs/runbook.md#streamelmscorernotfollowing

  - interval: 1m
    input_series:
      - {series: 'stream_elm_condition{job="bad", condition="no_better_than_chance"}', values: 1x30}
      - {series: 'stream_elm_condition{job="learning", condition="no_better_than_chance"}', values: 1x5 0x25}
    alert_rule_test:
      - alertname: StreamElmNoBetterThanChance
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: The answers are no better than chance.
              runbook: docs/runbook.md#streamelmnobetterthanchance
