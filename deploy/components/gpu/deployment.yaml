apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: labelsieve
          env:
            - {name: LABELSIEVE_DEVICE, value: cuda}
          resources:
            # Decoding images on the CPU is what keeps a GPU waiting.
            requests: {nvidia.com/gpu: 1, cpu: "3", memory: 8Gi}
            limits: {nvidia.com/gpu: 1, cpu: "16"}
