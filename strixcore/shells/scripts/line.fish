# Runs one command in a fish that is at its prompt.
# That may be one which never read our start-up script, so this stands alone.
function __strix_end
    builtin printf '\033]7843;@NONCE@;E;%s\007' $argv[1] >/dev/tty
    return $argv[1]
end
builtin printf '\033]7843;@NONCE@;S\007' >/dev/tty
@RUN@
__strix_end $status
