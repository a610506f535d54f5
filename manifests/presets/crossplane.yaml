# Deletes: nothing until a namespace is deleted. Then its ProviderConfigs after all else that is
# drained, since every managed resource needs one to be removed from its cloud.
#
# The default order already puts a ProviderConfig after managed resources. This also puts it after
# installers, such as a Flux Kustomization whose uninstall deletes more of them.
apiVersion: orderly.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: crossplane
spec:
  waves:
    - - {group: '*', kind: '*'}
    # Each provider has a group of its own.
    - - {group: '*', kind: ProviderConfig}
