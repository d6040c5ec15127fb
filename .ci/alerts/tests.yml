# For `promtool test rules`: each example alert fires for the volume that has its trouble, and none for the sound one.
rule_files: [../../packaging/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'pandofs_failed{mountpoint="sound"}', values: 0x300}
      - {series: 'pandofs_failed{mountpoint="failed"}', values: 1x300}
      - {series: 'pandofs_last_scrub_damaged_places{mountpoint="sound"}', values: 0x300}
      - {series: 'pandofs_last_scrub_damaged_places{mountpoint="lost"}', values: 2x300}
      - {series: 'pandofs_last_commit_age_seconds{mountpoint="sound"}', values: 0+300x300}
      - {series: 'pandofs_uncommitted_changes{mountpoint="sound"}', values: 0x300}
      - {series: 'pandofs_last_commit_age_seconds{mountpoint="stalled"}', values: 0+300x300}
      - {series: 'pandofs_uncommitted_changes{mountpoint="stalled"}', values: 9x300}
      - {series: 'pandofs_sample_timestamp_seconds{mountpoint="sound"}', values: 0+300x300}
      - {series: 'pandofs_sample_timestamp_seconds{mountpoint="silent"}', values: 0x300}
      - {series: 'pandofs_damaged_reads_total{mountpoint="sound"}', values: 3x300}
      - {series: 'pandofs_damaged_reads_total{mountpoint="flaky"}', values: 0+1x300}
      - {series: 'pandofs_last_scrub_mendable_faults{mountpoint="sound"}', values: 0x300}
      - {series: 'pandofs_last_scrub_mendable_faults{mountpoint="mended"}', values: 1x300}
      - {series: 'pandofs_size_bytes{mountpoint="sound"}', values: 100x300}
      - {series: 'pandofs_free_bytes{mountpoint="sound"}', values: 11x300}
      - {series: 'pandofs_last_scrub_age_seconds{mountpoint="sound"}', values: 0+300x300}
      - {series: 'pandofs_size_bytes{mountpoint="full"}', values: 100x300}
      - {series: 'pandofs_free_bytes{mountpoint="full"}', values: 9x300}
      - {series: 'pandofs_last_scrub_age_seconds{mountpoint="full"}', values: 0+300x300}
      - {series: 'pandofs_size_bytes{mountpoint="unscrubbed"}', values: 100x300}
      - {series: 'pandofs_last_scrub_age_seconds{mountpoint="overdue"}', values: 4000000+300x300}
    promql_expr_test:
      - expr: count by (alertname, mountpoint) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="PandofsFailed", mountpoint="failed"}', value: 1}
          - {labels: '{alertname="PandofsDataLost", mountpoint="lost"}', value: 1}
          - {labels: '{alertname="PandofsCommitsStalled", mountpoint="stalled"}', value: 1}
          - {labels: '{alertname="PandofsSilent", mountpoint="silent"}', value: 1}
          - {labels: '{alertname="PandofsDeviceFaults", mountpoint="flaky"}', value: 1}
          - {labels: '{alertname="PandofsDeviceFaults", mountpoint="mended"}', value: 1}
          - {labels: '{alertname="PandofsAlmostFull", mountpoint="full"}', value: 1}
          - {labels: '{alertname="PandofsScrubOverdue", mountpoint="unscrubbed"}', value: 1}
          - {labels: '{alertname="PandofsScrubOverdue", mountpoint="overdue"}', value: 1}
