# Headless: it names the StatefulSet's pod, and lets Prometheus find every pod.
apiVersion: v1
kind: Service
metadata:
  name: stream-elm
spec:
  clusterIP: None
  # A pod that is not ready is the one whose metrics are most wanted.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: stream-elm
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
