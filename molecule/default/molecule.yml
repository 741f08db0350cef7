---
# The headline command.
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
