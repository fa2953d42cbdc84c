---
apiVersion: v2
name: service
description: A Deployment with its Service
version: 1.0.0
