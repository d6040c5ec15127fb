# Example alerts for Prometheus, on the metrics of `pandofs stats --prometheus`.
groups:
  - name: pandofs
    rules:
      - alert: PandofsFailed
        expr: pandofs_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.mountpoint }} has turned read-only. `pandofs info` says why."

      - alert: PandofsDataLost
        expr: pandofs_last_scrub_damaged_places > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.mountpoint }} is damaged beyond mending. `pandofs scrub` names the paths to restore."

      - alert: PandofsCommitsStalled
        expr: pandofs_last_commit_age_seconds > 120 and pandofs_uncommitted_changes > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Changes to {{ $labels.mountpoint }} are not reaching its device."

      - alert: PandofsSilent
        expr: time() - pandofs_sample_timestamp_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.mountpoint }} gives no metrics. It is not mounted, or its server or timer has stopped."

      - alert: PandofsDeviceFaults
        expr: increase(pandofs_damaged_reads_total[1h]) > 0 or pandofs_last_scrub_mendable_faults > 0
        labels: {severity: warning}
        annotations:
          summary: "The device of {{ $labels.mountpoint }} has returned bad data. Check it, and run `pandofs scrub`."

      - alert: PandofsAlmostFull
        expr: pandofs_free_bytes / pandofs_size_bytes < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.mountpoint }} is over 90% full. `pandofs list --space` shows what holds the space."

      - alert: PandofsScrubOverdue
        expr: pandofs_last_scrub_age_seconds > 40 * 86400 or (pandofs_size_bytes unless pandofs_last_scrub_age_seconds)
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.mountpoint }} has had no scrub for 40 days, or none at all."
