# Read by dash because ENV names it. It reads the profiles itself, since they may set ENV.
# See launch.py for the marks.
# dash has no hooks, so the marks go at the start of its prompts, where they take no room.

if [ -n "${STRIX_ENV+set}" ]; then ENV=$STRIX_ENV; else unset ENV; fi
__strix_nonce=${STRIX_NONCE-} __strix_pending=${STRIX_COMMAND-} __strix_one_shot=${STRIX_ONE_SHOT-}
__strix_forced=${STRIX_FORCED-} __strix_path=${PATH-}
for __strix_each in $__strix_forced; do
    eval "__strix_forced_$__strix_each=\${STRIX_FORCED_$__strix_each-}"
    unset "STRIX_FORCED_$__strix_each"
done
unset STRIX_ENV STRIX_NONCE STRIX_COMMAND STRIX_ONE_SHOT STRIX_SHELL STRIX_FORCED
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

# Debian's /etc/profile starts PATH afresh. What it lost, other than the system's, goes in front.
__strix_restore_path() {
    set -- "$__strix_path:" ''
    while [ -n "$1" ]; do
        case :$PATH:/sbin:/usr/sbin:/usr/local/sbin: in
        *":${1%%:*}:"*) ;;
        *) case $1 in /*) set -- "$1" "$2${1%%:*}:" ;; esac ;;
        esac
        set -- "${1#*:}" "$2"
    done
    PATH=$2$PATH
}

__strix_read() {
    [ ! -r "$1" ] || { __strix_file=$1 && shift && command . "$__strix_file"; } || :
}

__strix_force() {
    local IFS=' '
    for __strix_each in $__strix_forced; do
        command eval "\\export $__strix_each=\"\$__strix_forced_$__strix_each\"" || :
        unset "__strix_forced_$__strix_each"
    done
    case :${PATH-}: in *:"${STRIX_BIN-}":*) ;; *) PATH=${STRIX_BIN:+$STRIX_BIN:}${PATH-} ;; esac
    unset STRIX_BIN
}

__strix_start() {
    { __strix_force; } 2>/dev/null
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

# One command, so that it is parsed before the user's aliases exist.
{
    __strix_read /etc/profile
    __strix_restore_path
    __strix_read ~/.profile
    # As in any POSIX shell, the value of ENV is expanded.
    eval "__strix_read \"${ENV-}\""
    __strix_start
}
