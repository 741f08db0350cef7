---
# A canary that dies, hosts that are off or busy, and the user's tasks.
scenario:
  name: rollout
  test_sequence: [destroy, create, verify, destroy]
