apiVersion: v2
name: paddock
description: Self-hosted microVM sandboxes for AI agents
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
