---
changelog:
  write_changelog: true
