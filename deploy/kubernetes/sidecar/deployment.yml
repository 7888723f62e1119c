apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: orders}
  template:
    metadata:
      labels: {app.kubernetes.io/name: orders}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7380"
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # With restartPolicy Always, it starts before the application and stops after it.
        - name: lockbroker
          image: lockbroker
          restartPolicy: Always
          args: [--config, /config/application.yml]
          envFrom:
            - secretRef: {name: orders-environment}
          env:
            # Locks are served on 127.0.0.1:7379 only. The kubelet and Prometheus dial the pod's IP.
            - {name: LOCKBROKER_MANAGEMENT_LISTEN, value: "0.0.0.0:7380"}
            - {name: LOCKBROKER_LOG_FORMAT, value: json}
          ports:
            - {name: lock-metrics, containerPort: 7380}
          # No probe asks /readyz. A sidecar's readiness is the pod's, so an outage of Redis would
          # take every replica out of its Service, for requests that need no lock too.
          startupProbe:
            httpGet: {path: /healthz, port: 7380}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 7380}
            timeoutSeconds: 5
          # No CPU limit: a throttled broker renews late.
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
      containers:
        - name: orders
          image: registry.example.com/orders:1.0
          envFrom:
            - secretRef: {name: orders-environment}
          env:
            - {name: SPRING_CONFIG_LOCATION, value: /config/application.yml}
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: orders-config}
