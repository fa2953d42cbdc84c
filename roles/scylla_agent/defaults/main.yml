---
scylla_agent_items: []
