global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: paddock
    # `paddock up` writes a file here for each installation, and `paddock down` removes it.
    file_sd_configs:
      - files: [/run/paddock/metrics/*.json]
