# Alert rules for a pool. Name this file under rule_files in prometheus.yml, and scrape the head's
# METRICS_ADDRESS in a job named kuntur. docs/admin/monitoring.md describes the metrics.
groups:
  - name: kuntur
    rules:
      - alert: KunturDown
        expr: up{job="kuntur"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The manager does not answer. Run kuntur doctor on the head.
      - alert: KunturDiskLow
        expr: kuntur_disk_free_ratio < 0.1 and kuntur_disk_free_bytes < 20 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A disk of the kind {{ $labels.disk }} is nearly full. Run kuntur doctor -all.
      - alert: KunturHeadDiskFull
        expr: kuntur_disk_free_bytes{disk="head"} < 100 * 2^20
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The head will soon be unable to store the queue. Free some space there.
      - alert: KunturMachineDiskFull
        expr: kuntur_full_machines > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Machines take no jobs because a disk is full. Run kuntur doctor -all.
      - alert: KunturManyHolds
        expr: delta(kuntur_held_jobs{cause!~"UserRequest|SubmittedOnHold|SpoolingInput"}[30m]) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Many jobs were held with the cause {{ $labels.cause }}. Run condor_q -hold -allusers.
      - alert: KunturNoMachines
        expr: >-
          kuntur_jobs{state="idle"} > 0 and ignoring (state)
          sum without (state) (kuntur_machines{state=~"busy|free|owner|asleep"}) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Jobs wait, and no machine can run any. Run kuntur members.
      - alert: KunturVersionsDiffer
        expr: kuntur_versions unless kuntur_manager_info
        for: 1d
        labels: {severity: info}
        annotations:
          summary: Some hosts run version {{ $labels.version }}, and the manager does not. Run kuntur members.
