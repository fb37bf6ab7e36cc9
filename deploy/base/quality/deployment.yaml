apiVersion: apps/v1
kind: Deployment
metadata:
  name: labelsieve
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: labelsieve
          command: [labelsieve, serve, quality]
          env:
            - {name: LABELSIEVE_AUDIT_BYTES, value: 1GiB}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 18Gi}
