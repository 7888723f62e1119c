apiVersion: v1
kind: Service
metadata:
  name: lockbroker
spec:
  selector: {app.kubernetes.io/name: lockbroker}
  ports:
    - {name: tls, port: 7379, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lockbroker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: lockbroker}
