# A whole stack on one machine, for trying it out. From this folder: docker compose up --build
# The dashboard is then at http://127.0.0.1:3000. Nothing here asks for a password.
name: stream-elm

x-stream-elm: &stream-elm
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    STREAM_ELM_BOOTSTRAP_SERVERS: kafka:19092
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:3.8.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,INTERNAL://:19092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    # The topics must last as long as the service's state, which holds offsets into them.
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server kafka:19092
      interval: 10s
      timeout: 20s
      retries: 12
    restart: unless-stopped

  topics:
    image: apache/kafka:3.8.1
    depends_on:
      kafka: {condition: service_healthy}
    entrypoint: [sh, -ec]
    command:
      - |
        for topic in events labels predictions dead-letters; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 \
            --create --if-not-exists --topic "$$topic"
        done

  service:
    <<: *stream-elm
    command: [serve, --positive-class=1]
    depends_on:
      topics: {condition: service_completed_successfully}
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["state:/var/lib/stream-elm"]
    stop_grace_period: 1m

  # The Statlog shuttle data that River bundles: 49,097 rows, 7% of them anomalies. A pass takes
  # eight minutes and loses three attributes after two; then the feeder restarts, and they return.
  feeder:
    <<: *stream-elm
    depends_on:
      topics: {condition: service_completed_successfully}
    init: true
    entrypoint: [sh, -ec]
    command:
      - |
        data=$$(python -c 'from river import datasets; print(datasets.Shuttle().path)')
        exec stream-elm replay "$$data" --label anomaly --delay 200 --rate 100 \
          --drop f1,f7,f9 --after 12000

  prometheus:
    image: prom/prometheus:v2.53.3
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.2.0
    depends_on: [prometheus]
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stream-elm.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped

volumes:
  kafka:
  state:
