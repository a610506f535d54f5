# Deletes: nothing until a namespace is deleted. Then its ClusterDeployments before its MachinePools.
#
# A MachinePool refers to its ClusterDeployment, so by default it would go first, and Hive would
# need to reach the cluster to remove its machines. Once the ClusterDeployment is being deleted,
# Hive lets the pools go at once. Without MachinePools, the default order is enough.
apiVersion: orderly.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: hive
spec:
  waves:
    - - {group: hive.openshift.io, kind: ClusterDeployment}
    - - {group: hive.openshift.io, kind: MachinePool}
