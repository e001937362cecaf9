# Read by dash because ENV names it. See launch.py for the marks.
# dash has no hooks, so the marks go at the start of its prompts, where they take no room.

if [ -n "${STRIX_ENV+set}" ]; then ENV=$STRIX_ENV; else unset ENV; fi
__strix_nonce=${STRIX_NONCE-} __strix_pending=${STRIX_COMMAND-} __strix_one_shot=${STRIX_ONE_SHOT-}
unset STRIX_ENV STRIX_NONCE STRIX_COMMAND STRIX_ONE_SHOT STRIX_SHELL
__strix_open=$(printf '\033]7843;%s;\007' "$__strix_nonce")
__strix_close=${__strix_open##*;}
__strix_open=${__strix_open%?}

__strix_mark() {
    command printf %s "$__strix_open$1$__strix_close" >/dev/tty || :
}

__strix_repair() {
    case ${PS1-} in *"$__strix_open"*) ;; *) PS1=$__strix_open'D;$?'$__strix_close${PS1-} ;; esac
    case ${PS2-} in *"$__strix_open"*) ;; *) PS2=${__strix_open}C$__strix_close${PS2-} ;; esac
}

__strix_start() {
    if [ -n "$__strix_one_shot" ]; then
        [ ! -e "$__strix_pending.status" ] || . "$__strix_pending.status"
        __strix_mark S
        # An interactive dash would answer Ctrl-C or an error in the command with a prompt.
        set +i
        return
    fi
    __strix_repair
    [ -n "$__strix_pending" ] || return 0
    __strix_command=$(command -p cat "$__strix_pending")
    __strix_mark S
    command eval " $__strix_command"
    __strix_status=$?
    __strix_mark "E;$__strix_status"
    __strix_repair
    return "$__strix_status"
}

# Ctrl-C abandons the rest of this file along with the user's.
[ -n "$__strix_one_shot" ] || __strix_repair

# As in any POSIX shell, the value of ENV is expanded.
eval "__strix_file=\"${ENV-}\""
if [ -r "$__strix_file" ]; then
    command . "$__strix_file" || :
fi
__strix_start
