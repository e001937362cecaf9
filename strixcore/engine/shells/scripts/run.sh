# Runs one command in a shell that is at its prompt: bash, zsh or any POSIX shell.
# That may be one which never read our start-up script, so this stands alone.
# Aliases are expanded here, and zsh's global ones in any word, hence the quotes.
{ __strix_text=@TEXT@; } 2>/dev/null
@HISTORY@
# A filter, as in `cmd > >(tee log)`, may print after its command has ended. filters.py can wait for
# that, and these say, with no new process, whether it is worth starting. They need Linux's /proc.
__strix_newest() {
    __strix_pid=0
    IFS='' @BUILTIN@ 'read' '-r' '__strix_pid' </proc/loadavg || \return 0
    __strix_pid=${__strix_pid##* }
}
__strix_test() { @BUILTIN@ 'test' "$@"; }
# Whether a process that began after the pid $1 may still have this terminal.
__strix_left_some() {
    __strix_newest
    __strix_test "$__strix_pid" '-gt' '0' || \return 1
    __strix_test "$((__strix_pid < $1 || __strix_pid > $1 + 256))" '=' '0' || \return 0
    while __strix_test "$__strix_pid" '-gt' "$1"; do
        ! __strix_test "/proc/$__strix_pid/fd/2" '-ef' "/proc/$$/fd/0" || \return 0
        ! __strix_test "/proc/$__strix_pid/fd/1" '-ef' "/proc/$$/fd/0" || \return 0
        __strix_pid=$((__strix_pid - 1))
    done
    \return 1
}
# After `exec > >(tee log)` the filter is an older process. 3 stands for the shell's stderr.
__strix_is_piped() { __strix_test '-p' '/dev/fd/1' || __strix_test '-p' '/dev/fd/3'; }
__strix_wait() { @WAIT@ "$1" || \:; }
__strix_say() { @BUILTIN@ 'printf' '\033]7843;@NONCE@;%s\007' "$1" >/dev/tty; }
__strix_begin() {
    ! __strix_is_piped || __strix_wait '0'
    __strix_newest
    __strix_first=$__strix_pid
    __strix_say 'S'
}
__strix_end() {
    if __strix_is_piped; then
        __strix_wait '0'
    elif __strix_left_some "${__strix_first-0}"; then
        __strix_wait "${__strix_first-0}"
    fi
    __strix_say "E;$1"
    \unset __strix_text __strix_forgotten __strix_first __strix_pid
    if @BUILTIN@ 'type' __strix_repair >/dev/null; then __strix_repair; fi
    \return "$1"
}
{ __strix_begin; } 3>&2 2>/dev/null
@RUN@
{ __strix_end "$?"; } 3>&2 2>/dev/null
