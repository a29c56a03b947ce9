# Prometheus alert rules for a scrape job named "binrelay". docs/operations.md says what to do.
groups:
  - name: binrelay
    rules:
      - alert: BinrelayDown
        expr: up{job="binrelay"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: The relay does not answer.}
      - alert: BinrelayNotMirroring
        expr: binrelay_upstream_mirroring == 0 unless binrelay_archive_read_only == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: The relay gets nothing from the primary.}
      - alert: BinrelayPrimaryRefused
        expr: binrelay_upstream_refused == 1
        labels: {severity: critical}
        annotations: {summary: The primary's history does not continue what is stored.}
      - alert: BinrelayDiskFault
        expr: binrelay_upstream_disk_fault == 1
        labels: {severity: critical}
        annotations: {summary: The relay cannot write or sync its binlogs.}
      - alert: BinrelayFileDamaged
        expr: binrelay_damaged_files > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: A stored binlog file is damaged and has not been fetched again.}
      - alert: BinrelayArchiveFailing
        expr: binrelay_archive_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: The relay cannot use its archive.}
      - alert: BinrelayArchiveBehind
        expr: binrelay_archive_behind_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The archive is more than five minutes behind the mirror.}
      - alert: BinrelayArchiveDamaged
        expr: increase(binrelay_archive_damaged_reads_total[1h]) > 0
        labels: {severity: critical}
        annotations: {summary: An object in the archive is changed or missing.}
      - alert: BinrelayNotAcknowledging
        expr: binrelay_semi_sync_enabled == 1 and binrelay_semi_sync_acknowledging == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: The relay should acknowledge commits and does not.}
      - alert: BinrelayPromotionUnfinished
        expr: binrelay_promotion_unfinished == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: A change of primary was begun and is neither finished nor undone.}
      - alert: BinrelayPeerUnreachable
        expr: binrelay_peer_reachable == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The peer {{ $labels.peer }} does not answer, so a failover would need force."
      - alert: BinrelayUpstreamLag
        expr: binrelay_upstream_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The mirror is more than a minute behind the primary.}
      - alert: BinrelayStreamLag
        expr: max without (id) (binrelay_stream_behind_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The client at {{ $labels.host }} is more than five minutes behind the mirror."
      - alert: BinrelayDiskLow
        expr: binrelay_disk_free_bytes / binrelay_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: Less than a tenth of the data folder's disk is free.}
      - alert: BinrelayHistoryShort
        # Only once files are being deleted, since a new relay's history is short anyway.
        expr: >
          time() - binrelay_binlog_oldest_event_timestamp_seconds < 20 * 3600
            and delta(binrelay_binlog_oldest_event_timestamp_seconds[1d]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The stored binlogs reach back less than 20 hours.}
      - alert: BinrelayCertificateExpiring
        expr: binrelay_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations: {summary: The relay's certificate expires within 14 days.}
      - alert: BinrelaySlowSyncs
        expr: histogram_quantile(0.99, rate(binrelay_binlog_sync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: One sync in a hundred takes more than 250 ms.}
      - alert: BinrelayLoopBusy
        expr: rate(binrelay_loop_turn_seconds_sum[5m]) > 0.85
        for: 15m
        labels: {severity: warning}
        annotations: {summary: The relay's one core is nearly used up.}
      - alert: BinrelayConnectionsHigh
        expr: binrelay_connections / binrelay_connections_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The relay is close to limits.max_connections.}
      - alert: BinrelayIndexFailing
        expr: binrelay_index_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The index cannot be built.}
      - alert: BinrelayReloadFailed
        expr: binrelay_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: The last reload was refused.}
      - alert: BinrelayTransactionsLost
        expr: binrelay_gaps_lost > 0
        labels: {severity: critical}
        annotations: {summary: The primary has executed transactions that the relay lacks.}
      - alert: BinrelayGapOpen
        expr: binrelay_gaps_open > 0 and binrelay_gap_oldest_age_seconds > 900
        labels: {severity: warning}
        annotations: {summary: A gap in a GTID sequence has been open for 15 minutes.}
      - alert: BinrelayGapTrackingIncomplete
        expr: binrelay_gap_tracking_incomplete == 1
        labels: {severity: warning}
        annotations: {summary: Some gaps are not tracked.}
      - alert: BinrelayGapExpired
        expr: binrelay_gaps_expired > 0
        labels: {severity: warning}
        annotations: {summary: Transactions are missing from a GTID sequence.}
      - alert: BinrelayReplicaMissing
        expr: binrelay_replica_state{state="missing"} == 1
        for: 45s
        labels: {severity: critical}
        annotations: {summary: "The replica {{ $labels.target }} is away and does not answer."}
      - alert: BinrelayReplicaStopped
        expr: binrelay_replica_state{state="stopped"} == 1
        for: 45s
        labels: {severity: critical}
        annotations: {summary: "Replication has stopped on {{ $labels.target }}."}
      - alert: BinrelayReplicaDrifted
        expr: binrelay_replica_state{state="drifted"} == 1
        labels: {severity: critical}
        annotations:
          summary: "The watch has found rows on {{ $labels.target }} that differ from the primary's."
      - alert: BinrelayReplicaErrant
        expr: binrelay_replica_state{state="errant"} == 1
        for: 45s
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.target }} has transactions that the primary never had."
      - alert: BinrelayReplicaLagging
        expr: binrelay_replica_state{state="lagging"} == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The replica {{ $labels.target }} is more than 30 seconds behind."}
      - alert: BinrelayReplicaUnchecked
        # It stays quiet for a replica on which the relay has had no account.
        expr: >
          binrelay_replica_answering == 0 and max_over_time(binrelay_replica_answering[1d]) == 1
            unless ignoring (state) binrelay_replica_state{state="missing"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ $labels.target }} no longer answers, so a stop would not show."
      - alert: BinrelayWatchBehind
        expr: binrelay_watch_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Changes have waited for five minutes to be checked on {{ $labels.target }}."
      - alert: BinrelayWatchHeldUp
        expr: binrelay_watch_held_up == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The watch cannot check {{ $labels.target }}."}
      - alert: BinrelayReplicaDiffers
        expr: binrelay_diff_last_mismatch == 1
        labels: {severity: warning}
        annotations:
          summary: "The last diff found rows on {{ $labels.target }} that differ from the primary's."
      - alert: BinrelayNoCleanDiff
        # A target that has never been clean counts from its first diff.
        expr: >
          time() - (binrelay_diff_last_clean_timestamp_seconds != 0
            or binrelay_diff_first_timestamp_seconds) > 8 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No diff has verified {{ $labels.target }} as equal for more than eight days."
