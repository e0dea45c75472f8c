# edward is the container's first process, and needs no privilege.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly-agent
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          securityContext:
            runAsUser: 1000
            fsGroup: 1000
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: agent
              image: registry.example.com/agent:latest
              workingDir: /data/project
              command: [edward, run, --max-cost, "5", --max-time, 90m, --pause-timeout, 0s, --done-check, make test, --]
              # Codex's own sandbox is read-only by default, and a pod cannot start it. edward's holds.
              args: [codex, exec, --sandbox, danger-full-access, Fix the failing tests]
              env:
                # On the workspace's volume, so that files are saved by hard link.
                - { name: EDWARD_HOME, value: /data/edward }
              envFrom:
                # CODEX_API_KEY, EDWARD_SIGNING_KEY and EDWARD_WEBHOOK.
                - secretRef: { name: nightly-agent }
              resources:
                limits: { cpu: "2", memory: 8Gi }
              volumeMounts:
                - { name: data, mountPath: /data }
          volumes:
            - name: data
              persistentVolumeClaim: { claimName: nightly-agent }
