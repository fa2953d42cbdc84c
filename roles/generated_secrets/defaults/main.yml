---
generated_secrets_items: []
