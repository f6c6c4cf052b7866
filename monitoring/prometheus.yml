# Scrapes one gateway. Paths are relative to this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - recording-rules.yml
  - alert-rules.yml

scrape_configs:
  - job_name: sluicegate
    scheme: https
    metrics_path: /_sluice/metrics
    authorization:
      # Holds the Worker's METRICS_TOKEN.
      credentials_file: metrics-token
    static_configs:
      # Any isolate answers for the whole gateway, so one address is enough.
      - targets: ["gateway.example.com"]
