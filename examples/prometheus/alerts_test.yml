# Cases for alerts.yml. Run them with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy pool raises no alert
    interval: 1m
    input_series:
      - {series: 'up{job="kuntur"}', values: 1x1500}
      - {series: 'kuntur_disk_free_ratio{disk="head"}', values: 0.05x1500}
      - {series: 'kuntur_disk_free_bytes{disk="head"}', values: 5e11x1500}
      - {series: kuntur_full_machines, values: 0x1500}
      - {series: 'kuntur_held_jobs{cause="UserRequest"}', values: 0+100x1500}
      - {series: 'kuntur_held_jobs{cause="IwdError"}', values: 5000x1500}
      - {series: 'kuntur_jobs{state="idle"}', values: 9x1500}
      - {series: 'kuntur_machines{state="busy"}', values: 0x1500}
      - {series: 'kuntur_machines{state="asleep"}', values: 3x1500}
      - {series: 'kuntur_versions{version="2"}', values: 3x1500}
      - {series: 'kuntur_manager_info{version="2"}', values: 1x1500}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 25h, exp_samples: []}
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="kuntur"}', values: 0x1500}
      - {series: 'kuntur_disk_free_ratio{disk="head"}', values: 0.001x1500}
      - {series: 'kuntur_disk_free_bytes{disk="head"}', values: 1e7x1500}
      - {series: kuntur_full_machines, values: 2x1500}
      - {series: 'kuntur_held_jobs{cause="IwdError"}', values: 0+10x1500}
      - {series: 'kuntur_jobs{state="idle"}', values: 9x1500}
      - {series: 'kuntur_machines{state="busy"}', values: 0x1500}
      - {series: 'kuntur_machines{state="lost"}', values: 3x1500}
      - {series: 'kuntur_versions{version="1"}', values: 1x1500}
      - {series: 'kuntur_versions{version="2"}', values: 2x1500}
      - {series: 'kuntur_manager_info{version="2"}', values: 1x1500}
    promql_expr_test:
      - expr: count by (alertname, disk, cause, version) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="KunturDown"}', value: 1}
          - {labels: '{alertname="KunturDiskLow", disk="head"}', value: 1}
          - {labels: '{alertname="KunturHeadDiskFull", disk="head"}', value: 1}
          - {labels: '{alertname="KunturMachineDiskFull"}', value: 1}
          - {labels: '{alertname="KunturManyHolds", cause="IwdError"}', value: 1}
          - {labels: '{alertname="KunturNoMachines"}', value: 1}
          - {labels: '{alertname="KunturVersionsDiffer", version="1"}', value: 1}
