# Run with: promtool test rules alerts_test.yml
# Each test lists all of the alerts that fire, so it also shows which stay silent.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: all is well, through a change of leader
    interval: 1m
    input_series:
      - {series: 'vkconf_build_info{job="j",instance="a"}', values: 1x10 stale}
      - {series: 'vkconf_reporter{job="j",instance="a"}', values: 1x10 stale}
      - {series: 'vkconf_database_up{job="j",instance="a"}', values: 1x10 stale}
      - {series: 'vkconf_build_info{job="j",instance="b"}', values: 1x90}
      - {series: 'vkconf_reporter{job="j",instance="b"}', values: 0x11 1x78}
      - {series: 'vkconf_database_up{job="j",instance="b"}', values: 1x90}
      - {series: 'vkconf_microbatch_state{job="j",microbatch="orders",state="halted"}', values: 0x8 1 0x80}
      - {series: 'vkconf_microbatch_health{job="j",microbatch="orders",health="failing"}', values: 0x5 1x3 0x80}
      - {series: 'vkconf_lag_seconds{job="j",microbatch="orders"}', values: 2x90}
      - {series: 'vkconf_rejects_open{job="j",microbatch="orders"}', values: 5x30 0x59}
      - {series: 'vkconf_rejects_rising{job="j",microbatch="orders"}', values: 0x90}
      - {series: 'vkconf_lag_seconds{job="j",microbatch="nightly"}', values: 3600+60x90}
      - {series: 'vkconf_microbatch_state{job="j",microbatch="nightly",state="scheduled"}', values: 1x90}
      - {series: 'vkconf_lag_seconds{job="j",microbatch="old"}', values: 3600+60x90}
      - {series: 'vkconf_microbatch_state{job="j",microbatch="old",state="paused"}', values: 1x90}
      - {series: 'vkconf_export_lag_seconds{job="j",export="old"}', values: 3600+60x90}
      - {series: 'vkconf_export_health{job="j",export="old",health="paused"}', values: 1x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: one scheduler goes, and then the other
    interval: 1m
    input_series:
      - {series: 'vkconf_build_info{job="j"}', values: 1x5 stale}
      - {series: 'vkconf_reporter{job="j"}', values: 1x5 stale}
      - {series: 'vkconf_database_up{job="j"}', values: 1x5 stale}
      - {series: 'vkconf_build_info{job="k"}', values: 1x15 stale}
      - {series: 'vkconf_reporter{job="k"}', values: 1x15 stale}
      - {series: 'vkconf_database_up{job="k"}', values: 1x15 stale}
    promql_expr_test:
      - expr: &firing sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="VkconfDown",job="j"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="VkconfDown",job="j"}', value: 1}
          - {labels: '{alertname="VkconfDown",job="k"}', value: 1}

  - name: it has never been seen
    interval: 1m
    input_series:
      - {series: 'up{job="j"}', values: 0x5}
    alert_rule_test:
      - alertname: VkconfDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No vkconf instance answers Prometheus.
              description: >-
                Check that vkconf launch is running with --http, and read its log.
                Loading resumes where it stopped, as long as Kafka still has the messages.

  - name: the database is down, or only a standby is scraped
    interval: 1m
    input_series:
      - {series: 'vkconf_build_info{job="j"}', values: 1x5}
      - {series: 'vkconf_reporter{job="j"}', values: 1x5}
      - {series: 'vkconf_database_up{job="j"}', values: 0x5}
      - {series: 'vkconf_build_info{job="k"}', values: 1x5}
      - {series: 'vkconf_reporter{job="k"}', values: 0x5}
      - {series: 'vkconf_database_up{job="k"}', values: 1x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="VkconfNoLeader",job="j"}', value: 1}
          - {labels: '{alertname="VkconfNoLeader",job="k"}', value: 1}

  - name: halts and failures, while the cause and the leader change
    interval: 1m
    input_series:
      - &build {series: 'vkconf_build_info{job="j"}', values: 1x70}
      - &reporter {series: 'vkconf_reporter{job="j"}', values: 1x70}
      - &database {series: 'vkconf_database_up{job="j"}', values: 1x70}
      - {series: 'vkconf_microbatch_state{job="j",microbatch="orders",state="halted"}', values: 1x10}
      - {series: 'vkconf_microbatch_health{job="j",microbatch="orders",health="failing"}', values: 1x10}
      - {series: 'vkconf_microbatch_problem{job="j",microbatch="orders",code="reject_flood"}', values: 1x10}
      - {series: 'vkconf_microbatch_health{job="j",instance="a",microbatch="clicks",health="failing"}', values: 1x3 stale}
      - {series: 'vkconf_microbatch_problem{job="j",instance="a",microbatch="clicks",code="kafka_unavailable"}', values: 1x3 stale}
      - {series: 'vkconf_microbatch_health{job="j",instance="b",microbatch="clicks",health="failing"}', values: _ _ _ _ 1x6}
      - {series: 'vkconf_microbatch_problem{job="j",instance="b",microbatch="clicks",code="lock_timeout"}', values: _ _ _ _ 1x6}
      - {series: 'vkconf_export_health{job="j",export="out",health="failing"}', values: 1x10}
      - {series: 'vkconf_export_problem{job="j",export="out",code="missing_topic"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="VkconfHalted",job="j",microbatch="orders"}', value: 1}
          - {labels: '{alertname="VkconfFailing",job="j",microbatch="clicks"}', value: 1}
          - {labels: '{alertname="VkconfExportFailing",job="j",export="out"}', value: 1}
    alert_rule_test:
      - alertname: VkconfHalted
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, microbatch: orders}
            exp_annotations:
              summary: Microbatch orders has halted.
              code: reject_flood
              description: Run vkconf status, and fix what its error names. The microbatch then resumes by itself.
      - alertname: VkconfExportFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, export: out}
            exp_annotations:
              summary: Export out cannot send its rows.
              code: missing_topic
              description: Run vkconf status, and fix what its error names. Rows that Kafka refuses are listed in stream_export_failures, and stay in the outbox.

  - name: waits and stale data
    interval: 1m
    input_series:
      - *build
      - *reporter
      - *database
      - {series: 'vkconf_microbatch_problem{job="j",microbatch="orders",code="open_transaction"}', values: 1x30}
      - {series: 'vkconf_lag_seconds{job="j",microbatch="orders"}', values: 0+60x30}
      - {series: 'vkconf_microbatch_state{job="j",microbatch="orders",state="paused"}', values: 0x30}
      - {series: 'vkconf_microbatch_health{job="j",microbatch="clicks",health="unknown"}', values: 1x15 0x15}
      - {series: 'vkconf_export_lag_seconds{job="j",export="out"}', values: 0+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="VkconfWaiting",job="j",microbatch="orders"}', value: 1}
          - {labels: '{alertname="VkconfLagUnknown",job="j",microbatch="clicks"}', value: 1}
      - expr: *firing
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="VkconfWaiting",job="j",microbatch="orders"}', value: 1}
          - {labels: '{alertname="VkconfStale",job="j",microbatch="orders"}', value: 1}
          - {labels: '{alertname="VkconfExportStale",job="j",export="out"}', value: 1}

  - name: rejects and a vanished field
    interval: 1m
    input_series:
      - *build
      - *reporter
      - *database
      - {series: 'vkconf_microbatch_health{job="j",microbatch="orders",health="failing"}', values: 1x70}
      - {series: 'vkconf_microbatch_problem{job="j",microbatch="orders",code="reject_flood"}', values: 1x70}
      - {series: 'vkconf_rejects_rising{job="j",microbatch="orders"}', values: 1x70}
      - {series: 'vkconf_rejects_rising{job="j",microbatch="clicks"}', values: 1x10 0x59}
      - {series: 'vkconf_rejects_open{job="j",microbatch="clicks"}', values: 300x70}
      - {series: 'vkconf_field_vanished{job="j",microbatch="clicks",field="url"}', values: 1x20 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="VkconfRejectingEverything",job="j",microbatch="orders"}', value: 1}
          - {labels: '{alertname="VkconfRejectsRising",job="j",microbatch="clicks"}', value: 1}
          - {labels: '{alertname="VkconfFieldVanished",job="j",microbatch="clicks",field="url"}', value: 1}
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="VkconfRejectingEverything",job="j",microbatch="orders"}', value: 1}
          - {labels: '{alertname="VkconfRejectsOpen",job="j",microbatch="clicks"}', value: 1}
