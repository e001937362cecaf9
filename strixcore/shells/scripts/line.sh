# Runs one command in a shell that is at its prompt: bash, zsh or any POSIX shell.
# That may be one which never read our start-up script, so this stands alone.
__strix_say() { \printf '\033]7843;@NONCE@;%s\007' "$1" >/dev/tty; }
__strix_end() {
    __strix_say "E;$1"
    if \command -v __strix_repair >/dev/null; then __strix_repair; fi
    \return "$1"
}
{ __strix_say S; } 2>/dev/null
@RUN@
{ __strix_end "$?"; } 2>/dev/null
