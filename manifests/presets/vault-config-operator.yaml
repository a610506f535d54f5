# Deletes: nothing until a namespace is deleted. Then that namespace's vault-config-operator
# objects, in an order that keeps the operator's login to Vault working to the end.
#
# A Policy that logs in with the very role that lists it is a cycle: the two go together, and one
# of them may stay blocked. Let roles and policies log in with a role from another namespace.
apiVersion: orderly.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: vault-config-operator
spec:
  references:
    # An object's name in Vault is its spec.name, or else its own name.
    - from: {group: redhatcop.redhat.io, kind: '*'}
      path: spec.authentication.role
      to: {group: redhatcop.redhat.io, kind: KubernetesAuthEngineRole}
      toPath: spec.name
    - from: {group: redhatcop.redhat.io, kind: KubernetesAuthEngineRole}
      path: spec.policies[]
      to: {group: redhatcop.redhat.io, kind: Policy}
      toPath: spec.name
  waves:
    # Secrets, and the roles of secret engines.
    - - {group: redhatcop.redhat.io, kind: '*'}
    - - {group: redhatcop.redhat.io, kind: AzureSecretEngineConfig}
      - {group: redhatcop.redhat.io, kind: DatabaseSecretEngineConfig}
      - {group: redhatcop.redhat.io, kind: KubernetesSecretEngineConfig}
      - {group: redhatcop.redhat.io, kind: PasswordPolicy}
    - - {group: redhatcop.redhat.io, kind: SecretEngineMount}
    - - {group: redhatcop.redhat.io, kind: KubernetesAuthEngineRole}
    - - {group: redhatcop.redhat.io, kind: Policy}
    - - {group: redhatcop.redhat.io, kind: AuthEngineMount}
    # A namespace of Vault's, which holds all the rest.
    - - {group: redhatcop.redhat.io, kind: Namespace}
