# A service, "orders", and its nightly job, each with the broker as a native sidecar.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yml
  - cronjob.yml

images:
  - name: lockbroker
    newName: registry.example.com/lockbroker
    newTag: 0.2.0

configMapGenerator:
  - name: orders-config
    files: [application.yml]

# The application and the broker both take their environment from this one Secret, so that they
# cannot resolve application.yml to different Redis servers. Put your own Secret in its place.
secretGenerator:
  - name: orders-environment
    literals:
      - SPRING_PROFILES_ACTIVE=prod
      - REDIS_PASSWORD=change-me

# The CronJob's sidecar is the Deployment's.
replacements:
  - source:
      kind: Deployment
      fieldPath: spec.template.spec.initContainers
    targets:
      - select: {kind: CronJob}
        fieldPaths: [spec.jobTemplate.spec.template.spec.initContainers]
        options: {create: true}
