---
cluster_access_items: []
