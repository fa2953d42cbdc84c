---
certificates_items: []
