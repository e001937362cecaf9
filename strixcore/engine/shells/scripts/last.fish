# Ends this shell with the command that follows. If an rc file started it without `exec`,
# the shell that we started comes back afterwards, and reads the status from a file.
function __strix_leave --on-event fish_postexec
    set -l code $status
    builtin printf 'exec /bin/sh -c "exit %s"\n' $code >@STATUS@
    exec /bin/sh -c "exit $code"
end
# No prompt will offer `fg`. Without job control, the kernel drops a request to suspend.
status job-control none
