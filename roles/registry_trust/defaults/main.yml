---
registry_trust_items: []
