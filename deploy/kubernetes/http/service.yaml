apiVersion: v1
kind: Service
metadata:
  name: stream-elm-http
spec:
  selector:
    app.kubernetes.io/name: stream-elm
    app.kubernetes.io/component: scorer
  ports:
    - {name: http, port: 8080, targetPort: http}
