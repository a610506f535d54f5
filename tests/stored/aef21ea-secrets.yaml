apiVersion: v1
items:
- apiVersion: v1
  kind: Secret
  metadata:
    annotations:
      orderly.dev/held-for: '{"holders":[{"apiVersion":"test.orderly.dev/v1","at":"2026-12-30T08:17:47.591154817Z","kind":"Widget","managers":["e2e"],"name":"app","namespace":"team-0035","uid":"21bf8cca-ea05-4b4d-9ccf-5e0aac173fe3"}],"refused":{"at":"2026-12-30T08:17:47.680372852Z","by":"admin"},"uid":"48140b89-da44-461f-ba5f-85ddbee2b7e6"}'
    creationTimestamp: "2026-12-30T08:17:47Z"
    labels:
      orderly.dev/held: "true"
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:type: {}
      manager: e2e
      operation: Update
      time: "2026-12-30T08:17:47Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            .: {}
            f:orderly.dev/held-for: {}
          f:labels:
            .: {}
            f:orderly.dev/held: {}
      manager: orderly
      operation: Update
      time: "2026-12-30T08:17:47Z"
    name: key
    namespace: team-0035
    resourceVersion: "476"
    uid: 48140b89-da44-461f-ba5f-85ddbee2b7e6
  type: Opaque
- apiVersion: v1
  kind: Secret
  metadata:
    annotations:
      orderly.dev/owner: configmap/owner
      orderly.dev/reference: '{"uid":"d7e49c34-5609-441f-8c5a-db5b3ab941a2","owner":{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":"155afcf4-2c20-4731-bc55-9f1068dcacd2"}}'
      orderly.dev/rule: declared-owner
    creationTimestamp: "2026-12-30T08:17:47Z"
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            .: {}
            f:orderly.dev/owner: {}
        f:type: {}
      manager: e2e
      operation: Update
      time: "2026-12-30T08:17:47Z"
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:orderly.dev/reference: {}
          f:ownerReferences:
            k:{"uid":"155afcf4-2c20-4731-bc55-9f1068dcacd2"}: {}
      manager: orderly
      operation: Update
      time: "2026-12-30T08:17:52Z"
    name: linked
    namespace: team-0035
    ownerReferences:
    - apiVersion: v1
      kind: ConfigMap
      name: owner
      uid: 155afcf4-2c20-4731-bc55-9f1068dcacd2
    resourceVersion: "485"
    uid: d7e49c34-5609-441f-8c5a-db5b3ab941a2
  type: Opaque
kind: List
metadata:
  resourceVersion: ""
