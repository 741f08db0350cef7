---
# The headline command.
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
