---
galaxy_info:
  standalone: false
  description: Verify a device's TensorRT, and install it if asked
