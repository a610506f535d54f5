apiVersion: v1
kind: Service
metadata:
  name: orderly
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "orderly.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "orderly.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
      protocol: TCP
    - name: metrics
      port: 8080
      targetPort: admin
      protocol: TCP
