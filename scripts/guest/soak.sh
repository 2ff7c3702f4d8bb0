#!/bin/bash
# The soak, as a guest runs it.
config=()
[[ -z ${SBX_TEST_CGROUP_PARENT:-} ]] || config=(--cgroup-parent "$SBX_TEST_CGROUP_PARENT")
PYTHONPATH=/opt/tests/python exec python3 /opt/tests/soak/main.py --require memory \
  --image /opt/tests/bin/guest_image.tar "${config[@]}" "$@"
