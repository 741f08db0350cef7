---
# A rolling upgrade of TensorRT, and the ways it can fail.
scenario:
  name: upgrade
