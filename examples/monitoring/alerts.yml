# Prometheus alerts for vkconf. docs/alerts.md explains how to install them.
#
# A job is one scheduler, with all of its instances. The alerts leave out the
# instance, so that they stay the same alerts when another one takes the lead.
groups:
  - name: vkconf
    rules:
      - alert: VkconfDown
        # The first half names a job that has gone while others remain.
        expr: |
          (max by (job) (max_over_time(vkconf_build_info[1d])) unless on (job) vkconf_build_info)
          or on () absent(vkconf_build_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No vkconf instance{{ with $labels.job }} of {{ . }}{{ end }} answers Prometheus.
          description: >-
            Check that vkconf launch is running with --http, and read its log.
            Loading resumes where it stopped, as long as Kafka still has the messages.

      - alert: VkconfNoLeader
        expr: max by (job) (vkconf_build_info) unless on (job) (vkconf_reporter == 1 and vkconf_database_up == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance of {{ $labels.job }} reports on the microbatches, so the other alerts cannot fire.
          description: >-
            Open /readyz on an instance, which says why it cannot use the database.
            If it is standing by, have Prometheus scrape the leader too.

      - alert: VkconfHalted
        expr: max by (job, microbatch) (vkconf_microbatch_state{state="halted"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Microbatch {{ $labels.microbatch }} has halted.
          # The code is no label, since a change of it would restart the alert.
          code: &code >-
            {{ with printf "vkconf_microbatch_problem{job=%q,microbatch=%q}" $labels.job $labels.microbatch | query }}{{ . | first | label "code" }}{{ end }}
          description: >-
            Run vkconf status, and fix what its error names. The microbatch then resumes by itself.

      - alert: VkconfFailing
        expr: |
          max by (job, microbatch) (vkconf_microbatch_health{health="failing"}) == 1
          unless on (job, microbatch) (vkconf_microbatch_state{state="halted"} == 1 or vkconf_microbatch_problem{code="reject_flood"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Microbatch {{ $labels.microbatch }} cannot commit.
          code: *code
          description: >-
            Run vkconf status for the cause, such as a broker that is down, a lock, or a missing synchronous standby.
            The microbatch resumes by itself when that clears.

      - alert: VkconfWaiting
        expr: |
          max by (job, microbatch) (vkconf_microbatch_problem{
            code=~"server_wait|open_transaction|waiting_for_microbatch|waiting_for_partition|incomplete_transaction"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Microbatch {{ $labels.microbatch }} has been waiting for 10 minutes.
          code: *code
          description: >-
            Run vkconf status to see what it waits for: the database, a producer's open transaction, a connector or another microbatch.

      - alert: VkconfStale
        # Messages are meant to wait for a microbatch that is paused, or between the runs of its cron.
        expr: |
          max by (job, microbatch) (vkconf_lag_seconds) > 15 * 60
          unless on (job, microbatch) vkconf_microbatch_state{state=~"paused|scheduled|finished"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The oldest message that {{ $labels.microbatch }} has not loaded is {{ $value | humanizeDuration }} old.
          description: >-
            Open the microbatch on the status page. If one partition is behind, look at its broker and its producer.
            If all are, look for a slow trigger or index. It must catch up before Kafka's retention deletes the messages.

      - alert: VkconfLagUnknown
        expr: max by (job, microbatch) (vkconf_microbatch_health{health="unknown"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The lag of {{ $labels.microbatch }} cannot be measured.
          description: Run vkconf doctor, which checks the brokers, the topics and the ACLs.

      - alert: VkconfRejectingEverything
        expr: |
          max by (job, microbatch) (vkconf_microbatch_problem{code="reject_flood"})
          unless on (job, microbatch) vkconf_microbatch_state{state="halted"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Microbatch {{ $labels.microbatch }} rejects every record.
          description: &rejects >-
            Run vkconf rejects --read for the causes. Fix the producer or the table,
            then replay the rejects with the command on the status page.

      - alert: VkconfRejectsRising
        expr: |
          max by (job, microbatch) (vkconf_rejects_rising) == 1
          unless on (job, microbatch) vkconf_microbatch_problem{code="reject_flood"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Microbatch {{ $labels.microbatch }} rejects over 1% of its records.
          description: *rejects

      - alert: VkconfRejectsOpen
        expr: max by (job, microbatch) (vkconf_rejects_open) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The table of {{ $labels.microbatch }} lacks {{ $value | printf "%.0f" }} rejected records.
          description: *rejects

      - alert: VkconfFieldVanished
        expr: max by (job, microbatch, field) (vkconf_field_vanished)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The messages of {{ $labels.microbatch }} no longer have the field {{ $labels.field }}.
          description: >-
            New rows lack its value. Ask the producer's team whether they renamed it, and if so, map the new name to the column.

      - alert: VkconfExportFailing
        expr: max by (job, export) (vkconf_export_health{health="failing"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Export {{ $labels.export }} cannot send its rows.
          code: >-
            {{ with printf "vkconf_export_problem{job=%q,export=%q}" $labels.job $labels.export | query }}{{ . | first | label "code" }}{{ end }}
          description: >-
            Run vkconf status, and fix what its error names. Rows that Kafka refuses are listed in stream_export_failures, and stay in the outbox.

      - alert: VkconfExportStale
        expr: |
          max by (job, export) (vkconf_export_lag_seconds) > 15 * 60
          unless on (job, export) vkconf_export_health{health="paused"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The oldest row that {{ $labels.export }} has not sent is {{ $value | humanizeDuration }} old.
          description: Run vkconf status for the cause. If it gives none, check the brokers' load and quotas.
