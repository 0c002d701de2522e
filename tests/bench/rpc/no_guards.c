/* What stands for the guards in the benchmark's unguarded server. See CMakeLists.txt. */

int __wrap_mprotect(void) { return 0; }

void __wrap__ZNK7farcall3ipc6Guards3SetEv(void) {}

int __wrap__ZNK7farcall3ipc6Guards5CheckEv(void) { return 3; /* Damage::kNone */ }
