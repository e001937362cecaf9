# Read by fish after the user's own files. See launch.py for the marks.

set -g __strix_nonce "$STRIX_NONCE"
set -g __strix_status 0
set -l pending $STRIX_COMMAND
set -l one_shot $STRIX_ONE_SHOT
set -e STRIX_NONCE
set -e STRIX_COMMAND
set -e STRIX_ONE_SHOT
set -e STRIX_SHELL

for name in (string split -n ' ' -- "$STRIX_FORCED")
    set -l copy STRIX_FORCED_$name
    # With no eval, a read-only variable's complaint could not be silenced.
    test "$$name" = "$$copy"; and set -qx $name; or eval 'set -gx $name "$$copy"' 2>/dev/null
    set -e $copy
end
set -e STRIX_FORCED
set -q STRIX_BIN; and not contains -- $STRIX_BIN $PATH; and set -gx PATH $STRIX_BIN $PATH
set -e STRIX_BIN

function __strix_mark
    builtin printf '\033]7843;%s;%s\007' $__strix_nonce $argv[1] >/dev/tty
end

if test -n "$one_shot"
    test -e "$pending.status"; and builtin source "$pending.status"
    # No prompt will come, but direnv and its like set PATH from their prompt hooks.
    # fish's own hook would print the greeting and set up the terminal.
    builtin functions -e __fish_on_interactive
    builtin emit fish_prompt </dev/null >/dev/null 2>&1
    status job-control none
    __strix_mark S
    exit 0
end

function __strix_preexec --on-event fish_preexec
    set -g __strix_prompting 0
    __strix_mark C
end

function __strix_postexec --on-event fish_postexec
    set -g __strix_status $status
end

function __strix_prompt --on-event fish_prompt
    set -g __strix_prompting 1
    __strix_mark "D;$__strix_status"
end

# Ctrl-C drops the line, and the prompt that follows has no event of its own.
function __strix_cancel --on-event fish_cancel
    test "$__strix_prompting" != 1; or __strix_mark "D;$__strix_status"
end

if test -n "$pending"
    read -lz __strix_command <$pending
    __strix_mark S
    # This stands if Ctrl-C abandons the rest.
    set -g __strix_status 130
    # Before its first prompt, fish does not count as interactive for job control.
    status job-control full
    eval " $__strix_command"
    set -g __strix_status $status
    status job-control interactive
    __strix_mark "E;$__strix_status"
end
