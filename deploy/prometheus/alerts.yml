# Each alert has a section of its name in docs/runbook.md, and a case in alerts.test.yml.
# Rules about the model group by job, so that a learner may move to another address.
# Most read stream_elm_condition, which is what the status page shows; any other series in such a
# rule names the attribute or the topic. The rest need more of the past than a service keeps.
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
            and on (job) stream_elm_condition{condition="attribute_lost"} == 1
        labels: {severity: warning}
        annotations:
          summary: Attribute {{ $labels.attribute }} no longer arrives.
          runbook: docs/runbook.md#streamelmimportantattributevanished

      # A River classifier has no importances, and then every attribute counts.
      - alert: StreamElmAttributeDrift
        expr: |
          sum by (job, attribute) (increase(stream_elm_attribute_drifts_total[15m])) > 0
            unless on (job, attribute) max_over_time(stream_elm_attribute_importance[15m]) < 0.25
            and on (job) stream_elm_condition{condition="attribute_drift"} == 1
        labels: {severity: warning}
        annotations:
          summary: The values of attribute {{ $labels.attribute }} have changed.
          runbook: docs/runbook.md#streamelmattributedrift

      - alert: StreamElmPredictionDrift
        expr: max by (job) (stream_elm_condition{condition="prediction_drift"}) == 1
        labels: {severity: warning}
        annotations:
          summary: The mix of classes answered has changed.
          runbook: docs/runbook.md#streamelmpredictiondrift

      - alert: StreamElmSensorStuck
        expr: |
          max by (job, attribute) (stream_elm_attribute_stuck) == 1
            unless on (job, attribute) stream_elm_attribute_quarantined == 1
            and on (job) stream_elm_condition{condition="attribute_stuck"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Attribute {{ $labels.attribute }} is stuck at one value.
          runbook: docs/runbook.md#streamelmsensorstuck

      - alert: StreamElmAttributeQuarantined
        expr: |
          max by (job, attribute) (stream_elm_attribute_quarantined) == 1
            and on (job) stream_elm_condition{condition="attribute_quarantined"} == 1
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
            and on (job) stream_elm_condition{condition="attribute_mended"} == 1
        labels: {severity: warning}
        annotations:
          summary: Attribute {{ $labels.attribute }} has changed its name or its scale ({{ $labels.way }}).
          runbook: docs/runbook.md#streamelmattributemended

      # It ends after four hours, since a sensor may have been taken off for good.
      - alert: StreamElmEntityFault
        expr: |
          max by (job, entity, attribute, kind) (stream_elm_entity_fault)
            unless on (job, entity, attribute, kind) stream_elm_entity_fault offset 4h
            and on (job) stream_elm_condition{condition="entity_fault"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Attribute {{ $labels.attribute }} of {{ $labels.entity }} is {{ $labels.kind }}.
          runbook: docs/runbook.md#streamelmentityfault

      - alert: StreamElmAttributeUnreadable
        expr: |
          sum by (job, attribute) (increase(stream_elm_attribute_unreadable_total[15m])) >= 10
            and on (job) stream_elm_condition{condition="attribute_unreadable"} == 1
        labels: {severity: warning}
        annotations:
          summary: The values of attribute {{ $labels.attribute }} cannot be read.
          runbook: docs/runbook.md#streamelmattributeunreadable

      # The service judges the silence by the labels' own pace.
      - alert: StreamElmLabelsStopped
        expr: max by (job) (stream_elm_condition{condition="labels_stopped"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Events arrive, but labels have stopped.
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
        expr: max by (job) (stream_elm_condition{condition="nothing_joins"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Labels arrive, and none meets its event.
          runbook: docs/runbook.md#streamelmnothingjoins

      # Such labels count as orphaned only when their wait ends, which may be weeks away.
      - alert: StreamElmLabelsUnmatched
        expr: max by (job) (stream_elm_condition{condition="labels_unmatched"}) == 1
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
            and on (job) stream_elm_condition{condition="labels_lost"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Labels are being lost in the join ({{ $labels.outcome }}).
          runbook: docs/runbook.md#streamelmjoinsdropped

      - alert: StreamElmNoBetterThanChance
        expr: max by (job) (stream_elm_condition{condition="no_better_than_chance"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The answers are no better than chance.
          runbook: docs/runbook.md#streamelmnobetterthanchance

  - name: stream-elm-service
    rules:
      - alert: StreamElmLagGrows
        expr: |
          stream_elm_consumer_lag_messages > 1000
            and on (job, instance) stream_elm_condition{condition="falling_behind"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The service is falling behind on topic {{ $labels.topic }}.
          runbook: docs/runbook.md#streamelmlaggrows

      - alert: StreamElmMostRejected
        expr: max by (job) (stream_elm_condition{condition="most_rejected"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Most messages cannot be read.
          runbook: docs/runbook.md#streamelmmostrejected

      - alert: StreamElmDeadLetters
        expr: |
          sum by (job, reason) (increase(stream_elm_rejected_by_reason_total[5m])) > 0
            and on (job) stream_elm_condition{condition="rejecting"} == 1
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
        expr: max without (condition) (stream_elm_condition{condition="not_saving"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No checkpoint has been completed for minutes.
          runbook: docs/runbook.md#streamelmcheckpointstale

      - alert: StreamElmScorerNotFollowing
        expr: max without (condition) (stream_elm_condition{condition="not_following"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: New snapshots no longer reach a scorer.
          runbook: docs/runbook.md#streamelmscorernotfollowing

      # A learner with no labels has nothing to publish. One that is down is no excuse.
      - alert: StreamElmSnapshotStale
        expr: |
          max without (condition) (stream_elm_condition{condition="model_stale"}) == 1
            unless on (job) increase(stream_elm_learned_total[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The model snapshot has not been renewed for minutes.
          runbook: docs/runbook.md#streamelmsnapshotstale

      - alert: StreamElmLoopStalled
        expr: max without (condition) (stream_elm_condition{condition="stalled"}) == 1
        labels: {severity: critical}
        annotations:
          summary: The process is up, but its loop has not turned for a minute.
          runbook: docs/runbook.md#streamelmloopstalled

      - alert: StreamElmNotReady
        expr: max without (condition) (stream_elm_condition{condition=~"not_ready|starting|stalled"}) == 1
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
