---
# Canaries, waves, and who is held.
scenario:
  name: rollout
  test_sequence: [destroy, create, verify, destroy]
