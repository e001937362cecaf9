# Runs one command in a fish that is at its prompt.
# That may be one which never read our start-up script, so this stands alone.
function __strix_newest
    builtin test -r /proc/loadavg; and builtin read -lz load </proc/loadavg; or set -l load 0
    builtin string match -r '\d+$' -- (builtin string trim -- $load)
end
# As in run.sh, but any process counts: fish before 3.6 cannot compare files.
function __strix_left_some -a first
    set -l pid (__strix_newest)
    builtin test $pid -lt $first -o $pid -gt (builtin math $first + 256); and return 0
    while builtin test $pid -gt $first
        builtin test -e /proc/$pid; and return 0
        set pid (builtin math $pid - 1)
    end
    return 1
end
function __strix_end
    __strix_left_some $__strix_first; and @WAIT@ $__strix_first 2>/dev/null
    builtin printf '\033]7843;@NONCE@;E;%s\007' $argv[1] >/dev/tty
    return $argv[1]
end
# In a sourced file fish gives jobs no group of their own, so Ctrl-Z would do nothing,
# and a later Ctrl-C would reach those in the background.
if status is-interactive-job-control
    status job-control full
    function __strix_restore --on-event fish_postexec
        status job-control interactive
        builtin functions -e __strix_restore
    end
end
set -g __strix_first (__strix_newest)
builtin printf '\033]7843;@NONCE@;S\007' >/dev/tty
@RUN@
__strix_end $status
