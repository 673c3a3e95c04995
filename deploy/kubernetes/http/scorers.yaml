apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-elm-scorer
spec:
  template:
    spec:
      containers:
        - name: stream-elm
          env:
            - {name: STREAM_ELM_HTTP_HOST, value: 0.0.0.0}
            - {name: STREAM_ELM_HTTP_PORT, value: "8080"}
            - {name: STREAM_ELM_HTTP_TOKEN_FILE, value: /etc/stream-elm/http/token}
          # Requests still come for some seconds after a pod is told to stop, until every proxy knows.
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          ports:
            - {name: http, containerPort: 8080}
          volumeMounts:
            - {name: token, mountPath: /etc/stream-elm/http, readOnly: true}
      volumes:
        - {name: token, secret: {secretName: stream-elm-token}}
