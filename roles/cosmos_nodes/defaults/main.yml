---
cosmos_nodes_items: []
