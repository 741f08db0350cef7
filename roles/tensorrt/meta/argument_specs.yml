---
argument_specs:
  main:
    short_description: Verify a device's TensorRT, and install it if asked
    description: Holds the installed TensorRT against C(tensorrt_version).
    options:
      tensorrt_version:
        description: A prefix (C("10.3")), an exact version or a range (C(">=10.3,<11")), in quotes. Unset, any will do.
        type: raw
      tensorrt_install:
        description: Whether the role installs TensorRT and proves that it loads. The playbook C(provision) turns this on.
        type: bool
        default: false
      tensorrt_hold:
        description: Whether C(provision) and C(upgrade_tensorrt) leave TensorRT's packages held.
        type: bool
        default: true
      tensorrt_apt_lock_timeout:
        description: Seconds to wait for another program to let go of apt's lock.
        type: int
        default: 600
      tensorrt_allow_no_way_back:
        description: Whether C(upgrade_tensorrt) may go ahead when the installed packages can no longer be downloaded.
        type: bool
        default: false
