# The collector, Tempo, Prometheus and Grafana for an installation on this machine. See docs/observability.md.
# Paddock's metrics are on loopback, so three of them share the host's network. All listen on loopback only.
name: paddock-observability

services:
  collector:
    image: otel/opentelemetry-collector:0.165.0
    command: [--config=/etc/otelcol/config.yaml]
    network_mode: host
    restart: unless-stopped
    volumes:
      - ./collector.yaml:/etc/otelcol/config.yaml:ro

  tempo:
    image: grafana/tempo:2.8.2
    command: [-config.file=/etc/tempo.yaml]
    ports:
      - 127.0.0.1:3200:3200
      - 127.0.0.1:4328:4318
    restart: unless-stopped
    volumes:
      - ./tempo.yaml:/etc/tempo.yaml:ro
      - tempo:/var/tempo

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
      - --enable-feature=exemplar-storage
    network_mode: host
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - /run/paddock/metrics:/run/paddock/metrics:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.3.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD, for the user admin}
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    network_mode: host
    restart: unless-stopped
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  tempo:
  prometheus:
  grafana:
