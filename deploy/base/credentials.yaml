# Creates the Secret labelsieve-credentials, unless it exists. It can read and change no Secret.
apiVersion: batch/v1
kind: Job
metadata:
  name: labelsieve-credentials
spec:
  # A Job cannot be changed, so it must be gone before a new image is applied.
  ttlSecondsAfterFinished: 10
  template:
    metadata:
      labels:
        app.kubernetes.io/name: labelsieve
        app.kubernetes.io/component: credentials
    spec:
      serviceAccountName: labelsieve-credentials
      restartPolicy: Never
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
          command: [labelsieve, credentials]
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: labelsieve-credentials
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: labelsieve-credentials
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: labelsieve-credentials
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: labelsieve-credentials}
subjects:
  - {kind: ServiceAccount, name: labelsieve-credentials}
