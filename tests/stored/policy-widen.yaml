apiVersion: orderly.dev/v1alpha1
kind: TeardownPolicy
metadata: {name: patient}
spec: {widenAfter: 5m, evictAfter: 1h}
