# Runs one command in a shell that is at its prompt: bash, zsh or any POSIX shell.
# That may be one which never read our start-up script, so this stands alone.
# Aliases are expanded here, and zsh's global ones in any word, hence the quotes.
{ __strix_text=@TEXT@; } 2>/dev/null
@HISTORY@
__strix_say() { @BUILTIN@ 'printf' '\033]7843;@NONCE@;%s\007' "$1" >/dev/tty; }
__strix_end() {
    __strix_say "E;$1"
    \unset __strix_text __strix_forgotten
    if @BUILTIN@ 'type' __strix_repair >/dev/null; then __strix_repair; fi
    \return "$1"
}
{ __strix_say 'S'; } 2>/dev/null
@RUN@
{ __strix_end "$?"; } 2>/dev/null
