# Runs one command in a fish that is at its prompt.
# That may be one which never read our start-up script, so this stands alone.
function __strix_end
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
builtin printf '\033]7843;@NONCE@;S\007' >/dev/tty
@RUN@
__strix_end $status
