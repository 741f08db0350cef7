---
argument_specs:
  main:
    short_description: Verify a device's TensorRT, and install it if asked
    description: Compares the installed TensorRT with C(tensorrt_version).
    options:
      tensorrt_version:
        description:
          - A prefix (C("10.3")), an exact version or a range (C(">=10.3,<11")), in quotes.
          - Unset, any will do, and a board that has none gets the release of its own JetPack.
        type: raw
      tensorrt_source:
        description:
          - Where to find a TensorRT that L4T's own apt suites lack. Only this collection uses it; it is not added to the system.
          - C(deb) is NVIDIA's local-repository package on the controller, with C(sha256) if you wish.
            C(url) with C(sha256) has each device download it. The limit is 8 GiB.
          - C(apt) is a line as in C(sources.list), with C(key), the file of its public key on the controller.
        type: dict
        version_added: 0.2.0
      tensorrt_install:
        description: Whether the role installs TensorRT and proves that it loads. The playbook C(provision) turns this on.
        type: bool
        default: false
      tensorrt_hold:
        description: Whether C(provision) and the upgrades leave TensorRT's packages on hold in apt.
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
