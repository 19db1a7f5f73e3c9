# Prometheus's alert rules for the metrics of `adcore serve` or `adcore status --prometheus`.
groups:
  - name: adcore
    rules:
      - alert: AdcoreNotPublishing
        expr: adcore_concerns{kind=~"unreadable|damaged|nothing_live|not_live|night_overdue|updates_overdue"} > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} can't be relied on to reach bidders: {{ $labels.kind }}"
      - alert: AdcoreMiscalibrated
        expr: adcore_concerns{kind="miscalibrated"} > 0
        labels: {severity: warning}
        annotations:
          summary: "The live versions of {{ $labels.model }} have been clearly off by over a quarter for two days"
      - alert: AdcoreNeedsARuling
        expr: adcore_concerns{kind=~"night_held|update_held|incident"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} needs its logs corrected, or an accept: {{ $labels.kind }}"
      - alert: AdcoreStillPinned
        expr: adcore_concerns{kind="pinned"} > 0
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "A rollback has pinned {{ $labels.model }}, so no run goes live"
      # A file that is no longer written would keep the rules above quiet, and so would a server that is down.
      - alert: AdcoreStatusStale
        expr: time() - last_over_time(adcore_status_timestamp_seconds[7d]) > 3600
        labels: {severity: critical}
        annotations:
          summary: "The status of {{ $labels.model }} hasn't been read for an hour"
