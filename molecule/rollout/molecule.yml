---
# Canaries, waves, and who is held.
scenario:
  name: rollout
  test_sequence: [create, verify, destroy]
