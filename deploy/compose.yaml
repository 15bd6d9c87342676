# Three Kupon nodes on one FoundationDB process, with Prometheus and Grafana, on one machine.
# It keeps one copy of the data, so it is for trying a cluster. See docs/operations.md.

name: kupon

x-node: &node
  build: ..
  restart: unless-stopped
  # Time to hand its shards over.
  stop_grace_period: 30s
  configs: [fdb.cluster]
  depends_on:
    create-database: { condition: service_completed_successfully }
  environment:
    KUPON_KEY: ${KUPON_KEY:?set KUPON_KEY to a long random text}
    KUPON_FDB: /fdb.cluster
    KUPON_PEER_LISTEN: 0.0.0.0:7341

services:
  foundationdb:
    image: foundationdb/foundationdb:7.3.77
    restart: unless-stopped
    environment:
      FDB_CLUSTER_FILE_CONTENTS: &cluster kupon:kupon@foundationdb:4500
    volumes: [foundationdb:/var/fdb/data]

  create-database:
    image: foundationdb/foundationdb:7.3.77
    depends_on: [foundationdb]
    configs: [fdb.cluster]
    entrypoint:
      - sh
      - -c
      - fdbcli -C /fdb.cluster --timeout 60 --exec 'configure new single ssd' 2>&1 | grep -E 'created|already exists'

  a:
    <<: *node
    command: serve --node a --peer-advertise a:7341
    ports: ["127.0.0.1:7340:7340"]
  b:
    <<: *node
    command: serve --node b --peer-advertise b:7341
  c:
    <<: *node
    command: serve --node c --peer-advertise c:7341

  prometheus:
    image: prom/prometheus:v3.5.0
    configs:
      - { source: prometheus, target: /etc/prometheus/prometheus.yml }

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${KUPON_KEY}
    volumes: ["./grafana:/var/lib/grafana/dashboards:ro"]
    configs:
      - { source: grafana-source, target: /etc/grafana/provisioning/datasources/kupon.yml }
      - { source: grafana-dashboards, target: /etc/grafana/provisioning/dashboards/kupon.yml }

volumes:
  foundationdb:

configs:
  fdb.cluster:
    content: *cluster
  prometheus:
    content: |
      scrape_configs:
        - job_name: kupon
          scrape_interval: 5s
          authorization: { credentials: "${KUPON_KEY}" }
          static_configs: [{ targets: ["a:7340", "b:7340", "c:7340"] }]
  grafana-source:
    content: |
      apiVersion: 1
      datasources: [{ name: Prometheus, type: prometheus, access: proxy, url: "http://prometheus:9090", isDefault: true }]
  grafana-dashboards:
    content: |
      apiVersion: 1
      providers: [{ name: kupon, options: { path: /var/lib/grafana/dashboards } }]
