"""Leads a terminal's session for a command that may leave jobs behind.

As a session's leader ends, the kernel hangs up the process group in front. That kills a job which
has not yet got as far as `nohup` or `setsid`. So this outlives the command, puts an empty group in
front, and then ends as the command did. It shares the command's group, which so stays orphaned,
and cannot be suspended. It is run as a script, and imports as little as it can.

    leader.py LC_CTYPE PROGRAM [ARGUMENT]...
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` would double the start-up
import os
import sys


def main(ctype: str, argv: list[str]) -> None:
    # Python replaces this variable when it starts in the C locale.
    if ctype:
        os.environ["LC_CTYPE"] = ctype
    else:
        os.environ.pop("LC_CTYPE", None)
    # What is sent to the group is for the command, which gets it too.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    child = os.fork()
    if not child:
        _become(argv)
    _pass_for_a_shell()
    # The loss of the terminal is told to the leader alone.
    signal.signal(signal.SIGHUP, lambda *_: os.kill(child, signal.SIGHUP))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if status < 0:
        _die_of(-status)
    _empty_the_front()
    os._exit(status)


def _become(argv: list[str]) -> None:
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # Python has changed these
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127)


def _pass_for_a_shell() -> None:
    """A listing names the first program in front that is not a shell."""
    try:
        with open("/proc/self/comm", "wb", buffering=0) as name:
            name.write(b"sh")
    except OSError:
        return


def _empty_the_front() -> None:
    if not (child := os.fork()):
        try:
            os.setpgid(0, 0)
            os.tcsetpgrp(0, os.getpid())
        finally:
            os._exit(0)
    os.waitpid(child, 0)


def _die_of(number: int) -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os.kill(os.getpid(), number)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
