# Deletes: the client certificate Secret akv2k8s-X that the akv2k8s env injector makes for each Pod
# it admits. It makes the Secret again for the next Pod.
# When: with the Pod named X, if there is one. One that Pods share goes 5 minutes after the last
# Pod that mounts it. One that no Pod ever needed, old ones included, goes after an hour.
#
# For a Pod with a controller, the injector copies the Pod's owner references, and the Secret is left alone.
# Only the name marks these Secrets: annotate any other that is called akv2k8s-X with orderly.dev/keep.
apiVersion: orderly.dev/v1alpha1
kind: OwnershipRule
metadata:
  name: akv2k8s
spec:
  match:
    kinds:
      - {apiVersion: v1, kind: Secret}
    name: akv2k8s-(?P<pod>.+)
    # The injector sets no labels. These mark the Secrets of akv2k8s' own chart, such as akv2k8s-envinjector-tls.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/managed-by, operator: DoesNotExist}
        - {key: controller.cert-manager.io/fao, operator: DoesNotExist}
  owners:
    - object: {apiVersion: v1, kind: Pod, name: $(pod)}
    - usedBy: {}
  collect:
    ownerGoneFor: 5m
    neverOwnedFor: 1h
