# What the learner's pod and the scorers' have in common. Kustomize merges it into both.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Or each Service named stream-elm-* would inject variables that look like settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Time for the last flush and checkpoint.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Or each mount would open the private state files to the group again.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: stream-elm
          env:
            - {name: STREAM_ELM_CONFIG, value: /etc/stream-elm/config/config.toml}
          ports:
            - {name: metrics, containerPort: 9464}
          # Ten minutes to open the state and compile the kernels. It does not wait for brokers.
          startupProbe:
            httpGet: {path: /startedz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          # /healthz stays 200 through a broker outage, which a restart would not cure.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          # Not /readyz, which fails in a broker outage, when /predict still works.
          readinessProbe:
            httpGet: {path: /servingz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/stream-elm}
            - {name: scratch, mountPath: /tmp}
            - {name: config, mountPath: /etc/stream-elm/config, readOnly: true}
            - {name: sasl, mountPath: /etc/stream-elm/sasl, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: config, configMap: {name: stream-elm}}
        - {name: sasl, secret: {secretName: stream-elm-sasl}}
