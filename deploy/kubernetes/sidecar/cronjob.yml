apiVersion: batch/v1
kind: CronJob
metadata:
  name: orders-settlement
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          # kustomization.yml adds the Deployment's sidecar here. It does not keep the Job running.
          containers:
            - name: settlement
              image: registry.example.com/orders:1.0
              args: [--job=settlement]
              envFrom:
                - secretRef: {name: orders-environment}
              env:
                - {name: SPRING_CONFIG_LOCATION, value: /config/application.yml}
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
