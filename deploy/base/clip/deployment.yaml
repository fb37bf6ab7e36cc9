apiVersion: apps/v1
kind: Deployment
metadata:
  name: labelsieve
  labels:
    labelsieve.io/runs-model: "true"
spec:
  template:
    spec:
      containers:
        - name: labelsieve
          command: [labelsieve, serve, clip]
          env:
            - {name: LABELSIEVE_CACHE, value: /models/labelsieve}
          # Thread pools are sized from the CPU limit.
          resources:
            requests: {cpu: "1", memory: 3Gi}
            limits: {cpu: "4", memory: 12Gi}
          volumeMounts:
            - {name: models, mountPath: /models}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models}
