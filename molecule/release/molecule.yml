---
# Versions, a site's limit, stage and activate, a ring, and a rollback.
scenario:
  name: release
  test_sequence: [destroy, create, verify, destroy]
