"""Running compiled code: the JIT, the thread pool and the checks of a call's arguments."""
