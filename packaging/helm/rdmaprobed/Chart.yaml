apiVersion: v2
name: rdmaprobed
description: RDMA latency, bandwidth and connection prober, with its alerts and dashboards
type: application
version: 0.1.0
