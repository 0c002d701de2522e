"""A worker launcher that makes the kernel look like one without Landlock.

$LANDLOCK_ERRNO names the error, which is ENOSYS by default.
"""

import ctypes
import errno
import os
import sys

ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000

error = getattr(errno, os.environ.get("LANDLOCK_ERRNO", "ENOSYS"))
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
call = seccomp.seccomp_syscall_resolve_name(b"landlock_create_ruleset")
assert seccomp.seccomp_rule_add_array(rules, FAIL_WITH | error, call, 0, None) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
