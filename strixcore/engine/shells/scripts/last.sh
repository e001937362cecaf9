# Ends this shell with the command that follows. If an rc file started it without `exec`,
# the shell that we started comes back afterwards, and reads the status from a file.
__strix_leave() { @BUILTIN@ 'printf' 'exec /bin/sh -c "exit %s"\n' "$1" >|@STATUS@; }
# No prompt will offer `fg`. Without job control, the kernel drops a request to suspend.
\set +m
\trap '__strix_leave "$?"' 'EXIT'
\trap '__strix_leave 130; \exit 130' 'INT'
