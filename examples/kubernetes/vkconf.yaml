# A leader and a standby. With scheduler --scale-out true, both load.
#
#   docker build -t registry.example.com/vkconf . && docker push registry.example.com/vkconf
#   kubectl create secret generic vkconf --from-file=database-url --from-file=client.properties
#   kubectl apply -f examples/kubernetes/vkconf.yaml
#
# With a Kafka login, bootstrap.servers in client.properties must name one of each cluster's hosts.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vkconf
spec:
  replicas: 2
  selector:
    matchLabels: {app: vkconf}
  template:
    metadata:
      labels: {app: vkconf}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      # SIGTERM finishes the batches in progress. Being killed sooner loses nothing.
      terminationGracePeriodSeconds: 30
      containers:
        - name: vkconf
          image: registry.example.com/vkconf
          args:
            - launch
            - --db-url=${file:/etc/vkconf/database-url}
            - --command-config=/etc/vkconf/client.properties
            - --instance-name=$(POD)
            - --http=0.0.0.0:9464
            - --log-format=json
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            # A single Kafka batch may unpack to 256 MiB.
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /etc/vkconf, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: vkconf}
