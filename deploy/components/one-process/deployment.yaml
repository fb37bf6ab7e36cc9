apiVersion: apps/v1
kind: Deployment
metadata:
  name: labelsieve-quality
  namespace: labelsieve
  labels:
    labelsieve.io/runs-model: "true"
spec:
  # One process owns the trainer's queue on disk.
  replicas: 1
  strategy: {type: Recreate}
  template:
    spec:
      containers:
        - name: labelsieve
          command: [labelsieve, serve, all]
          env:
            - {name: LABELSIEVE_CACHE, value: /models/labelsieve}
          resources:
            requests: {cpu: "2", memory: 6Gi}
            limits: {cpu: "4", memory: 48Gi}
          volumeMounts:
            - {name: datasets, mountPath: /data/datasets, readOnly: true}
            - {name: models, mountPath: /models}
      volumes:
        - name: datasets
          persistentVolumeClaim: {claimName: datasets}
        - name: models
          persistentVolumeClaim: {claimName: models}
