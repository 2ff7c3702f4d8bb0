"""A refused call gets the error of a kernel that lacks it, so that its callers carry on."""

import errno

import pytest

pytestmark = pytest.mark.isolation

REFUSALS = {
    "socket(AF_NETLINK, SOCK_RAW, 9)": errno.EPROTONOSUPPORT,  # audit
    "socket(AF_NETLINK, SOCK_RAW, 4)": errno.EPROTONOSUPPORT,  # socket listings
    "socket(AF_NETLINK, SOCK_RAW, 6)": errno.EPROTONOSUPPORT,  # has TCP's number
    "socket(AF_INET, SOCK_STREAM, IPPROTO_SCTP)": errno.EPROTONOSUPPORT,
    "socket(AF_INET6, SOCK_STREAM, 262)": errno.EPROTONOSUPPORT,  # MPTCP
    "socket(AF_VSOCK, SOCK_STREAM)": errno.EAFNOSUPPORT,
    "socket(AF_ALG, SOCK_SEQPACKET)": errno.EAFNOSUPPORT,
    "socket(AF_PACKET, SOCK_RAW)": errno.EPERM,
    "socketpair(AF_INET)": errno.EOPNOTSUPP,
    "fcntl(file, F_SETLEASE, F_WRLCK)": errno.EINVAL,
    "ioctl(file, 0x40305828, bytes(48))": errno.EOPNOTSUPP,  # preallocation
    "os.splice(os.pipe()[0], file.fileno(), 1)": errno.EINVAL,
    "os.sendfile(1, file.fileno(), None, 1)": errno.EINVAL,
}


def test_each_refusal_has_the_error_that_callers_test_for(sb):
    sb.run_code("import os\nfrom fcntl import *\nfrom socket import *\nfile = open('f', 'w+')")
    attempt = "try: {}\nexcept OSError as error: print(error.errno)"
    answers = {call: sb.run_code(attempt.format(call)).stdout for call in REFUSALS}
    assert answers == {call: f"{number}\n" for call, number in REFUSALS.items()}


def test_ss_lists_sockets_from_proc(sb, need):
    need("ss")
    sb.spawn("python -u -m http.server 8123").expect("Serving HTTP", timeout=60)
    listing = sb.run("ss -ltn", check=True)
    assert ":8123" in listing.stdout
    assert "not permitted" not in listing.stderr
