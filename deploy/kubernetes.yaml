# Two proxies in front of the Service `payments`, sharing a Redis that you provide. See docs/deploying.md.
# Before applying it: set `image` and the upstream's `url`, and make the Secret.
#
#   kubectl create secret generic onceward \
#     --from-literal=redis-url='rediss://onceward:PASSWORD@redis.example:6379' \
#     --from-literal=store-secret="$(openssl rand -hex 32)" \
#     --from-literal=admin-token="$(openssl rand -hex 16)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: onceward
data:
  onceward.toml: |
    listen = "0.0.0.0:8080"
    drain_delay = "10s"
    workers = 2

    # With `workers`, these bound the memory: 128 + 2 × (64 + 20 × 2) + 6 × 40 + 880 / 2 = 1,016 MiB.
    [limits]
    connections = 880
    buffered = "40MiB"
    request = "2MiB"

    [upstream]
    url = "http://payments:80"
    give_up = "2m"

    [store]
    url = "${REDIS_URL}"
    secret = { file = "/run/secrets/onceward/store-secret" }

    [admin]
    listen = "0.0.0.0:8081"
    token = { file = "/run/secrets/onceward/admin-token" }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: onceward
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: onceward }
  template:
    metadata:
      labels: { app.kubernetes.io/name: onceward }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
    spec:
      # drain_delay (10 s) + wait (10 s) + give_up (120 s) + 5 s to save the last answers.
      terminationGracePeriodSeconds: 145
      automountServiceAccountToken: false
      # A Service named onceward would otherwise fill the environment with ONCEWARD_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: onceward }
      containers:
        - name: onceward
          image: registry.example/onceward:0.2.0
          env:
            - name: ONCEWARD_CONFIG
              value: /etc/onceward/onceward.toml
            - name: REDIS_URL
              valueFrom:
                secretKeyRef: { name: onceward, key: redis-url }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 8081 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            # Patient, since a kill leaves each payment in flight unknown.
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            # Above the bound that [limits] gives, for the same reason. Raise them together.
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/onceward, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/onceward, readOnly: true }
      volumes:
        - name: config
          configMap: { name: onceward }
        - name: secrets
          secret: { secretName: onceward, defaultMode: 0440 }
---
apiVersion: v1
kind: Service
metadata:
  name: onceward
spec:
  selector: { app.kubernetes.io/name: onceward }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: onceward
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: onceward }
