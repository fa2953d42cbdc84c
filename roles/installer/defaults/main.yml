---
installer_items: []
