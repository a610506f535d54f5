apiVersion: orderly.dev/v1alpha1
kind: TeardownPolicy
metadata: {name: production}
spec: {startAfter: 10m, holdFor: 2h}
