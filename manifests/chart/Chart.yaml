apiVersion: v2
name: orderly
description: A Kubernetes admission webhook that makes deletion finish the job
type: application
version: 0.1.0
appVersion: 0.1.0
# The -0 admits providers' versions, such as v1.30.3-eks-a18cd3a.
kubeVersion: ">=1.30.0-0"
keywords: [admission, webhook, finalizer, cleanup]
