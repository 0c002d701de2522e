"""Runs a command as qemu does, where no socket can ask the kernel about other sockets."""

import ctypes
import errno
import os
import socket
import sys

ALLOW, FAIL_WITH, EQUALS = 0x7FFF0000, 0x00050000, 4


class Condition(ctypes.Structure):
    _fields_ = [("argument", ctypes.c_uint), ("test", ctypes.c_int), ("data", ctypes.c_uint64 * 2)]


seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
call = seccomp.seccomp_syscall_resolve_name(b"socket")
netlink = ctypes.byref(Condition(0, EQUALS, (socket.AF_NETLINK, 0)))
action = FAIL_WITH | errno.EPROTONOSUPPORT
assert seccomp.seccomp_rule_add_array(rules, action, call, 1, netlink) == 0
assert seccomp.seccomp_load(rules) == 0
os.execvp(sys.argv[1], sys.argv[1:])
