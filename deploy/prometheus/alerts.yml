# Each alert has a section of its name in docs/runbook.md, and a case in alerts.test.yml.
# Rules about the model group by job, so that a learner may move to another address.
groups:
  - name: stream-elm-model
    rules:
      - alert: StreamElmAccuracyFell
        expr: |
          min by (job) (stream_elm_accuracy)
            < avg by (job) (avg_over_time(stream_elm_accuracy[1d] offset 15m)) - 0.1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Accuracy is {{ $value | humanizePercentage }}, over 10 points below the last day's.
          runbook: docs/runbook.md#streamelmaccuracyfell

      # A rare class can be lost without moving accuracy. 100 labels know a recall to 10 points.
      - alert: StreamElmRecallFell
        expr: |
          sum by (job, class) (increase(stream_elm_true_positives_total[1h]))
            / (sum by (job, class) (increase(stream_elm_scored_total[1h])) >= 100)
          < sum by (job, class) (increase(stream_elm_true_positives_total[1d] offset 1h))
            / (sum by (job, class) (increase(stream_elm_scored_total[1d] offset 1h)) >= 100) - 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Recall of class {{ $labels.class }} is over 20 points below the last day's.
          runbook: docs/runbook.md#streamelmrecallfell

      # Held rows are scored a whole wait late, but this moves as their labels arrive. It is over 200
      # positive labels, which know a recall to 7 points.
      - alert: StreamElmEarlyRecallFell
        expr: |
          min by (job) (stream_elm_early_recall)
            < avg by (job) (avg_over_time(stream_elm_early_recall[7d] offset 1h)) - 0.2
          and on (job) stream_elm_positive_labels_total >= 400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Early recall is over 20 points below the last week's.
          runbook: docs/runbook.md#streamelmearlyrecallfell

      # Each margin is several times the noise of a window of 500 positives.
      - alert: StreamElmRankingFell
        expr: |
          min by (job) (stream_elm_average_precision)
            < 0.8 * avg by (job) (avg_over_time(stream_elm_average_precision[1d] offset 1h)) - 0.03
          or min by (job) (stream_elm_roc_auc)
            < avg by (job) (avg_over_time(stream_elm_roc_auc[1d] offset 1h)) - 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The positive class is ranked clearly worse than over the last day.
          runbook: docs/runbook.md#streamelmrankingfell

      # It ends after an hour, since an attribute may be gone for good. Importances have a mean
      # of 1, but the best attribute can take most of their sum, so a quarter counts as important.
      - alert: StreamElmImportantAttributeVanished
        expr: |
          max by (job, attribute) (stream_elm_attribute_lost_importance) >= 0.25
            unless on (job, attribute) stream_elm_attribute_lost_importance offset 1h
        labels: {severity: warning}
        annotations:
          summary: Attribute {{ $labels.attribute }} no longer arrives.
          runbook: docs/runbook.md#streamelmimportantattributevanished

      # A River classifier has no importances, and then every attribute counts.
      - alert: StreamElmAttributeDrift
        expr: |
          sum by (job, attribute) (increase(stream_elm_attribute_drifts_total[15m])) > 0
            unless on (job, attribute) max_over_time(stream_elm_attribute_importance[15m]) < 0.25
        labels: {severity: warning}
        annotations:
          summary: The values of attribute {{ $labels.attribute }} have changed.
          runbook: docs/runbook.md#streamelmattributedrift

      - alert: StreamElmPredictionDrift
        expr: sum by (job) (increase(stream_elm_prediction_drifts_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The mix of classes answered has changed.
          runbook: docs/runbook.md#streamelmpredictiondrift

      - alert: StreamElmSensorStuck
        expr: |
          max by (job, attribute) (stream_elm_attribute_stuck) == 1
            unless on (job, attribute) stream_elm_attribute_quarantined == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Attribute {{ $labels.attribute }} is stuck at one value.
          runbook: docs/runbook.md#streamelmsensorstuck

      - alert: StreamElmAttributeQuarantined
        expr: max by (job, attribute) (stream_elm_attribute_quarantined) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Attribute {{ $labels.attribute }} has gone wrong, and is in quarantine.
          runbook: docs/runbook.md#streamelmattributequarantined

      # It ends after four hours, since the guard may go on mending the attribute for good.
      - alert: StreamElmAttributeMended
        expr: |
          max by (job, attribute, way) (stream_elm_attribute_mended)
            unless on (job, attribute, way) stream_elm_attribute_mended offset 4h
        labels: {severity: warning}
        annotations:
          summary: Attribute {{ $labels.attribute }} has changed its name or its scale ({{ $labels.way }}).
          runbook: docs/runbook.md#streamelmattributemended

      # It ends after four hours, since a sensor may have been taken off for good.
      - alert: StreamElmEntityFault
        expr: |
          max by (job, entity, attribute, kind) (stream_elm_entity_fault)
            unless on (job, entity, attribute, kind) stream_elm_entity_fault offset 4h
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Attribute {{ $labels.attribute }} of {{ $labels.entity }} is {{ $labels.kind }}.
          runbook: docs/runbook.md#streamelmentityfault

      - alert: StreamElmAttributeUnreadable
        expr: sum by (job, attribute) (increase(stream_elm_attribute_unreadable_total[15m])) >= 10
        labels: {severity: warning}
        annotations:
          summary: The values of attribute {{ $labels.attribute }} cannot be read.
          runbook: docs/runbook.md#streamelmattributeunreadable

      # Either the labels topic is silent, or nothing is scored, which covers inline labels.
      # Lengthen the hour if labels come in daily batches.
      - alert: StreamElmLabelsStopped
        expr: |
          (
            sum by (job) (increase(stream_elm_labels_total[1h])) == 0
              and on (job) stream_elm_labels_total > 0
            or sum by (job) (increase(stream_elm_scored_total[1h])) == 0
          ) and on (job) increase(stream_elm_events_total[1h]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Events arrive, but no label has for an hour.
          runbook: docs/runbook.md#streamelmlabelsstopped

      # Balanced accuracy has no sample while the recent labels are all of one class.
      - alert: StreamElmOneClassLabelled
        expr: |
          sum by (job) (increase(stream_elm_scored_total[6h])) >= 30
            unless on (job) last_over_time(stream_elm_balanced_accuracy[6h])
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: All labels are of one class.
          runbook: docs/runbook.md#streamelmoneclasslabelled

      - alert: StreamElmNothingJoins
        expr: |
          sum by (job) (increase(stream_elm_labels_total[5m])) >= 10
            and sum by (job) (increase(stream_elm_joins_total{outcome=~"joined|duplicate|conflict|corrected|withdrawn"}[5m])) == 0
            unless sum by (job) (increase(stream_elm_labels_held_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Labels arrive, and none meets its event.
          runbook: docs/runbook.md#streamelmnothingjoins

      # Such labels count as orphaned only when their wait ends, which may be weeks away.
      - alert: StreamElmLabelsUnmatched
        expr: |
          sum by (job) (delta(stream_elm_pending_labels[1h]))
            > 0.5 * (sum by (job) (increase(stream_elm_labels_total[1h])) >= 10)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most labels find no event with their id.
          runbook: docs/runbook.md#streamelmlabelsunmatched

      # Expiry alone is no loss: many events never get a label.
      - alert: StreamElmJoinsDropped
        expr: |
          sum by (job, outcome) (rate(stream_elm_joins_total{outcome=~"late|orphaned|overflow"}[15m]))
            > on (job) group_left () 0.01 * sum by (job) (rate(stream_elm_labels_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Labels are being lost in the join ({{ $labels.outcome }}).
          runbook: docs/runbook.md#streamelmjoinsdropped

  - name: stream-elm-service
    rules:
      - alert: StreamElmLagGrows
        expr: |
          stream_elm_consumer_lag_messages > 1000
            and deriv(stream_elm_consumer_lag_messages[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The service is falling behind on topic {{ $labels.topic }}.
          runbook: docs/runbook.md#streamelmlaggrows

      # Scorers have no count of labels.
      - alert: StreamElmMostRejected
        expr: |
          sum by (job) (rate(stream_elm_rejected_total[5m])) > sum by (job) (
            rate(stream_elm_events_total[5m]) + rate(stream_elm_labels_total[5m])
              or rate(stream_elm_events_total[5m])
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Most messages cannot be read.
          runbook: docs/runbook.md#streamelmmostrejected

      - alert: StreamElmDeadLetters
        expr: sum by (job, reason) (increase(stream_elm_rejected_by_reason_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages cannot be read ({{ $labels.reason }}).
          runbook: docs/runbook.md#streamelmdeadletters

      # Not increase(), which would miss a loss found at start-up, before the first scrape.
      - alert: StreamElmMessagesLost
        expr: |
          stream_elm_skipped_total{reason="deleted_unread"} > 0
            unless stream_elm_skipped_total == stream_elm_skipped_total offset 1h
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted messages before the service had read them.
          runbook: docs/runbook.md#streamelmmessageslost

      - alert: StreamElmCheckpointStale
        expr: stream_elm_checkpoint_age_seconds > 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No checkpoint has been completed for minutes.
          runbook: docs/runbook.md#streamelmcheckpointstale

      - alert: StreamElmScorerNotFollowing
        expr: stream_elm_following_snapshots == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: New snapshots no longer reach a scorer.
          runbook: docs/runbook.md#streamelmscorernotfollowing

      # A learner with no labels has nothing to publish. One that is down is no excuse.
      - alert: StreamElmSnapshotStale
        expr: |
          stream_elm_snapshot_age_seconds > 300
            unless on (job) increase(stream_elm_learned_total[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The model snapshot has not been renewed for minutes.
          runbook: docs/runbook.md#streamelmsnapshotstale

      - alert: StreamElmLoopStalled
        expr: stream_elm_loop_age_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: The process is up, but its loop has not turned for a minute.
          runbook: docs/runbook.md#streamelmloopstalled

      - alert: StreamElmNotReady
        expr: stream_elm_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The service is not ready; its /readyz says why.
          runbook: docs/runbook.md#streamelmnotready

      # Any job that has exported these metrics, so that the rule needs no job's name.
      # Service discovery drops a pod that is gone, which leaves no `up` to be 0.
      - alert: StreamElmDown
        expr: |
          up == 0 and on (job) last_over_time(stream_elm_ready[1d])
          or max by (job) (last_over_time(stream_elm_ready[1h])) unless on (job) up
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The service cannot be scraped.
          runbook: docs/runbook.md#streamelmdown
