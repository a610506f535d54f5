# Add this component to an overlay of ../manifests to take the certificate from cert-manager.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - cert-manager.yaml
patches:
  - target: {kind: Deployment, name: orderly}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-cert=/etc/orderly/tls/tls.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-key=/etc/orderly/tls/tls.key}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-ca=/etc/orderly/tls/ca.crt}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: orderly, namespace: orderly-system}
      spec:
        template:
          spec:
            containers:
              - name: orderly
                volumeMounts:
                  - {name: tls, mountPath: /etc/orderly/tls, readOnly: true}
            volumes:
              - name: tls
                secret: {secretName: orderly-tls}
