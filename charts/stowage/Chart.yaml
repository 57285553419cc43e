apiVersion: v2
name: stowage
description: Runs data-heavy workflows across clouds, for the least money within their deadline
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
keywords: [workflow, multi-cloud, scheduling, cost]
