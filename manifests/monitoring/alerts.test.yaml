# promtool test rules manifests/monitoring/alerts.test.yaml
# Each case compares every firing alert, so an alert that fires out of turn fails it too.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy installation on a quiet cluster is silent
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1x60}
      - {series: 'orderly_leader{pod="b"}', values: 0x60}
      - {series: 'orderly_webhook_reachable{probe="lease"}', values: 1x60}
      - {series: 'orderly_reviews_total{route="own",outcome="error"}', values: 0x60}
      - {series: 'orderly_teardowns{phase="Blocked"}', values: 0x60}
      - {series: 'orderly_teardowns{phase="Draining"}', values: 3x60}
      - {series: 'orderly_rule_ready{rule="awx"}', values: 1x60}
      - {series: 'orderly_rule_halted{rule="awx"}', values: 0x60}
      - {series: 'orderly_certificate_expiry_timestamp_seconds{pod="a"}', values: 15552000x60}
      - {series: 'orderly_certificate_expiry_timestamp_seconds{pod="b"}', values: 0x60}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: []

  - name: down means that the last replica has gone
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1x4 stale}
      - {series: 'orderly_leader{pod="b"}', values: 0x4 1x14 stale}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 24m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="OrderlyDown", severity="critical"}', value: 1}

  - name: a short gap between leaders is silent, and a long one is not
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1 0 0 1x6 0x20}
      - {series: 'orderly_leader{pod="b"}', values: 0x30}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OrderlyHasNoLeader", severity="critical"}', value: 1}

  - name: one lost probe is silent, and five minutes of them are not
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1x60}
      - {series: 'orderly_webhook_reachable{probe="lease"}', values: 1 0 1x7 0x20}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OrderlyNotCalled", severity="critical"}', value: 1}

  - name: errors count for each route, and denials and retries are not errors
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1x60}
      - {series: 'orderly_reviews_total{route="own",outcome="patched"}', values: 0+90x60}
      - {series: 'orderly_reviews_total{route="own",outcome="error"}', values: 0+10x60}
      - {series: 'orderly_reviews_total{route="enforce",outcome="denied"}', values: 0+990x60}
      - {series: 'orderly_reviews_total{route="enforce",outcome="error"}', values: 0+10x60}
      - {series: 'orderly_reviews_total{route="delete",outcome="retry"}', values: 0+50x60}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="OrderlyReviewsFailing", severity="warning", route="own"}', value: 1}
    alert_rule_test:
      - alertname: OrderlyReviewsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, route: own}
            exp_annotations:
              summary: Orderly fails to answer reviews.
              description: 10% of the reviews on the route own end in an error.
              runbook_url: docs/runbook.md#orderly-is-down

  - name: a blocked namespace alerts across a change of leader, until it is freed
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1x60}
      - {series: 'orderly_teardowns{phase="Blocked",pod="a"}', values: 2x7 stale}
      - {series: 'orderly_teardowns{phase="Blocked",pod="b"}', values: _x8 2x12 0x9}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OrderlyNamespaceBlocked", severity="warning"}', value: 1}
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
    alert_rule_test:
      - alertname: OrderlyNamespaceBlocked
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The deletion of a namespace is blocked.
              description: 'Blocked teardowns: 2. Run `kubectl get teardowns`, then `orderly status NAMESPACE`.'
              runbook_url: docs/runbook.md#a-namespace-is-blocked

  - name: copies that keep failing alert, and one failure does not
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1x90}
      - {series: 'orderly_save_failures_total{pod="a"}', values: 0x3 1x40 2+1x40}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="OrderlyCannotSave", severity="warning"}', value: 1}

  - name: a halted rule alerts at once, and not a second time as not ready
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1x60}
      - {series: 'orderly_rule_halted{rule="awx"}', values: 1x60}
      - {series: 'orderly_rule_ready{rule="awx"}', values: 0x60}
      - {series: 'orderly_rule_halted{rule="typo"}', values: 0x60}
      - {series: 'orderly_rule_ready{rule="typo"}', values: 0x60}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="OrderlyRuleHalted", severity="warning", rule="awx"}', value: 1}
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OrderlyRuleHalted", severity="warning", rule="awx"}', value: 1}
          - {labels: '{alertname="OrderlyRuleNotReady", severity="warning", rule="typo"}', value: 1}
    alert_rule_test:
      - alertname: OrderlyRuleNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, rule: typo}
            exp_annotations:
              summary: An ownership rule is not in effect.
              description: '`kubectl describe ownershiprule typo` gives the reason.'
              runbook_url: docs/runbook.md#a-rule-is-not-ready

  - name: one replica with a week left on its certificate warns
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1x60}
      - {series: 'orderly_certificate_expiry_timestamp_seconds{pod="a"}', values: 15552000x60}
      - {series: 'orderly_certificate_expiry_timestamp_seconds{pod="b"}', values: 605400x60}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="OrderlyCertificateExpiring", severity="warning"}', value: 1}

  - name: a day left on the certificate is critical, until it is renewed
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1x60}
      - {series: 'orderly_certificate_expiry_timestamp_seconds{pod="a"}', values: 86400x30 15552000x9}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="OrderlyCertificateExpiring", severity="warning"}', value: 1}
          - {labels: '{alertname="OrderlyCertificateExpiring", severity="critical"}', value: 1}
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: []

  - name: an uninstall and a hold are reported before holdFor ends them, and a label alone is not
    interval: 1m
    input_series:
      - {series: 'orderly_leader{pod="a"}', values: 1x60}
      - {series: 'orderly_release_teardowns{phase="Blocked"}', values: 1x20 0x9}
      - {series: 'orderly_held_objects{state="refused"}', values: 1x20 0x9}
      - {series: 'orderly_held_objects{state="needed"}', values: 5x30}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OrderlyUninstallBlocked", severity="warning"}', value: 1}
          - {labels: '{alertname="OrderlyDeletionHeld", severity="warning"}', value: 1}
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
