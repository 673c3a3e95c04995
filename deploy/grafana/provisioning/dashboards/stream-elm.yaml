apiVersion: 1
providers:
  - name: stream-elm
    type: file
    options:
      path: /etc/grafana/dashboards
