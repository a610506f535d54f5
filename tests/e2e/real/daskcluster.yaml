apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata: {name: jobs}
spec:
  worker:
    replicas: 1
    spec:
      containers: [{name: worker, image: example.invalid/dask}]
  scheduler:
    spec:
      containers: [{name: scheduler, image: example.invalid/dask}]
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: jobs, dask.org/component: scheduler}
      ports: [{name: tcp-comm, port: 8786}]
