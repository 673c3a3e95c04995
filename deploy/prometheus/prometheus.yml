global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each model: the dashboard and the alerts take a job's instances to be one service.
  - job_name: stream-elm
    static_configs:
      - targets: ["service:9464"]
