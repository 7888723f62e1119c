# Brokers as a service of their own, with TLS and tokens. Create the two Secrets first:
#   kubectl create secret tls lockbroker-tls --cert server.crt --key server.key
#   kubectl create secret generic lockbroker --from-literal REDIS_PASSWORD=... \
#     --from-literal TOKEN=$(openssl rand -hex 32) --from-literal ADMIN_TOKEN=$(openssl rand -hex 32)
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yml
  - service.yml

images:
  - name: lockbroker
    newName: registry.example.com/lockbroker
    newTag: 0.2.0

configMapGenerator:
  - name: lockbroker-config
    files: [application.yml]
