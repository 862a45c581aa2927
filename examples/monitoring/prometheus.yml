# For a vkconf that was launched with --http 8080. List every instance of a scheduler in one job.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: vkconf
    scrape_interval: 15s
    static_configs:
      - targets: [localhost:8080]
