# Prometheus alert rules for one cluster's Orderly. No rule depends on the name of the scrape job.
groups:
  - name: orderly
    rules:
      # Every replica exports orderly_leader, so its absence also covers a deleted Deployment.
      - alert: OrderlyDown
        expr: absent(orderly_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Orderly is up.
          description: New objects get no owner, namespaces are deleted without a drain, and a namespace in mid-drain cannot be deleted.
          runbook_url: docs/runbook.md#orderly-is-down

      - alert: OrderlyHasNoLeader
        expr: max(orderly_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Orderly holds the Lease.
          description: Reviews are answered, but no drain advances and nothing is adopted or collected.
          runbook_url: docs/runbook.md#orderly-is-down

      # The webhooks fail open, so no client sees this. Silence proves nothing on a quiet cluster,
      # which is why the leader probes.
      - alert: OrderlyNotCalled
        expr: max(orderly_webhook_reachable) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server has stopped calling Orderly.
          description: Orderly is up, but its probe does not come back. New objects get no owner, and namespaces are deleted without a drain.
          runbook_url: docs/runbook.md#the-api-server-has-stopped-calling-orderly

      - alert: OrderlyReviewsFailing
        expr: |
          sum by (route) (rate(orderly_reviews_total{outcome="error"}[10m]))
            / sum by (route) (rate(orderly_reviews_total[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Orderly fails to answer reviews.
          description: '{{ $value | humanizePercentage }} of the reviews on the route {{ $labels.route }} end in an error.'
          runbook_url: docs/runbook.md#orderly-is-down

      - alert: OrderlyNamespaceBlocked
        expr: max(orderly_teardowns{phase="Blocked"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The deletion of a namespace is blocked.
          description: 'Blocked teardowns: {{ $value }}. Run `kubectl get teardowns`, then `orderly status NAMESPACE`.'
          runbook_url: docs/runbook.md#a-namespace-is-blocked

      - alert: OrderlyUninstallBlocked
        expr: max(orderly_release_teardowns{phase="Blocked"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The uninstall of a Helm release is blocked.
          description: 'Blocked releases: {{ $value }}. Run `kubectl get releaseteardowns`, then `orderly status --release NAME -n NAMESPACE`.'
          runbook_url: docs/runbook.md#an-uninstall-is-blocked

      - alert: OrderlyDeletionHeld
        expr: max(orderly_held_objects{state="refused"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An object cannot be deleted, because a cleanup that needs it has not ended.
          description: 'Held objects: {{ $value }}. Run `kubectl get events -A --field-selector reason=DeletionHeld`.'
          runbook_url: docs/runbook.md#a-deletion-is-held

      - alert: OrderlyRuleHalted
        expr: max by (rule) (orderly_rule_halted) == 1
        labels: {severity: warning}
        annotations:
          summary: An ownership rule has stopped deleting.
          description: The rule {{ $labels.rule }} reached its maxPerHour, and deletes nothing until it is edited.
          runbook_url: docs/runbook.md#a-rule-has-halted

      - alert: OrderlyCannotSave
        expr: sum(increase(orderly_save_failures_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Objects are not deleted, because no copy of them can be saved.
          description: '`kubectl get events -A --field-selector reason=NotSaved` names them, with the cause.'
          runbook_url: docs/runbook.md#no-copy-can-be-saved

      # A halted rule is not ready either, and has its own alert.
      - alert: OrderlyRuleNotReady
        expr: max by (rule) (orderly_rule_ready) == 0 unless max by (rule) (orderly_rule_halted) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An ownership rule is not in effect.
          description: '`kubectl describe ownershiprule {{ $labels.rule }}` gives the reason.'
          runbook_url: docs/runbook.md#a-rule-is-not-ready

      # The minimum, so that one replica that failed to reload is enough.
      - alert: OrderlyCertificateExpiring
        expr: min(orderly_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Orderly's certificate has less than a week left.
          description: Once it expires, the API server cannot call Orderly.
          runbook_url: docs/runbook.md#the-certificate-is-about-to-expire

      - alert: OrderlyCertificateExpiring
        expr: min(orderly_certificate_expiry_timestamp_seconds > 0) - time() < 86400
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Orderly's certificate has less than a day left.
          description: Once it expires, the API server cannot call Orderly.
          runbook_url: docs/runbook.md#the-certificate-is-about-to-expire
