apiVersion: apps/v1
kind: Deployment
metadata:
  name: labelsieve-workbench
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: labelsieve
      app.kubernetes.io/component: workbench
  template:
    metadata:
      labels:
        app.kubernetes.io/name: labelsieve
        app.kubernetes.io/component: workbench
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: labelsieve
          image: labelsieve:0.1.0
          command: [sleep, infinity]
          workingDir: /data/datasets
          envFrom:
            - configMapRef: {name: labelsieve}
            - secretRef: {name: labelsieve-object-store, optional: true}
          env:
            - name: LABELSIEVE_TOKEN
              valueFrom:
                secretKeyRef: {name: labelsieve-credentials, key: token}
            - {name: LABELSIEVE_SERVER, value: "dns:///labelsieve-quality.labelsieve.svc:50051"}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "2", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
            # Where a TuningJob sees it too, so that a run folder finds its images.
            - {name: datasets, mountPath: /data/datasets}
            - {name: models, mountPath: /models}
            - {name: store, mountPath: /store}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: credentials
          secret:
            secretName: labelsieve-credentials
            items:
              - {key: ca.crt, path: ca.crt}
        - name: datasets
          persistentVolumeClaim: {claimName: datasets}
        - name: models
          persistentVolumeClaim: {claimName: models}
        - name: store
          persistentVolumeClaim: {claimName: store}
        - name: tmp
          emptyDir: {}
