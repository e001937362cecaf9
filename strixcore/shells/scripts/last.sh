# Ends this shell with the command that follows. If an rc file started it without `exec`,
# the shell that we started comes back afterwards, and reads the status from a file.
__strix_leave() { \printf 'exec /bin/sh -c "exit %s"\n' "$1" >|@STATUS@; }
\trap '__strix_leave "$?"' EXIT
\trap '__strix_leave 130; \exit 130' INT
