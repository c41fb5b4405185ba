# A post-renderer for Helm 4. It needs kubectl-unwedge on PATH.
apiVersion: v1
type: postrenderer/v1
name: unwedge
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: kubectl-unwedge
      args: [inject]
