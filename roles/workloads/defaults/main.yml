---
workloads_items: []
