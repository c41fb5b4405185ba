apiVersion: v2
name: unwedge
description: Puts unwedge in front of a cluster's pods, and keeps a record of why any of them died
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
