---
# Versions, a ring, stage and activate, and a rollback, on six devices at two sites.
scenario:
  name: release
  test_sequence: [destroy, create, verify, destroy]
