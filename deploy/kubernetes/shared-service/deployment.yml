apiVersion: apps/v1
kind: Deployment
metadata:
  name: lockbroker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: lockbroker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lockbroker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7380"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30 # longer than shutdown-grace
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: lockbroker}
      containers:
        - name: lockbroker
          image: lockbroker
          args: [--config, /config/application.yml]
          envFrom:
            - secretRef: {name: lockbroker}
          ports:
            - {name: grpc, containerPort: 7379}
            - {name: lock-metrics, containerPort: 7380}
          # A broker joins the Service once it can grant, so a bad rollout stops. It then stays
          # through outages and quiet periods, in which clients still need to renew and release.
          startupProbe:
            httpGet: {path: /readyz, port: 7380}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: 7380}
            timeoutSeconds: 5
          # No CPU limit: a throttled broker renews late.
          resources:
            requests: {cpu: 500m, memory: 128Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: lockbroker-config}
        - name: tls
          secret: {secretName: lockbroker-tls, defaultMode: 0440}
