# Read by zsh because ZDOTDIR names this folder. It puts ZDOTDIR back, so that zsh goes on
# to the user's own files. See launch.py for the marks.

if [[ -n ${STRIX_ZDOTDIR+set} ]]; then ZDOTDIR=$STRIX_ZDOTDIR; else unset ZDOTDIR; fi
typeset -g __strix_nonce=${STRIX_NONCE-} __strix_pending=${STRIX_COMMAND-}
typeset -g __strix_owed=1 __strix_ours= __strix_command= __strix_status=0
# `&& :` passes the last status on to the prompt without setting off ERR_EXIT.
typeset -g __strix_scheduled='{ __strix_check 2>/dev/null && :; }'
unset STRIX_ZDOTDIR STRIX_NONCE STRIX_COMMAND STRIX_SHELL

__strix_mark() {
    builtin printf '\033]7843;%s;%s\007' "$__strix_nonce" "$1" >/dev/tty || :
}

__strix_preexec() {
    { builtin emulate -L zsh -o no_xtrace } 2>/dev/null
    __strix_mark C
    __strix_owed=1
    builtin sched +0 "$__strix_scheduled"
}

__strix_precmd() {
    { __strix_status=$?; builtin emulate -L zsh -o no_xtrace } 2>/dev/null
    __strix_prompt
}

__strix_prompt() {
    [[ -z $__strix_ours ]] || __strix_mark "E;$__strix_status"
    __strix_owed= __strix_ours=
    __strix_mark "D;$__strix_status"
}

# Scheduled to run before the next prompt, after the precmd hooks. Unlike those it is out of
# reach of an assignment, so it puts them back and makes up for a mark that they missed.
__strix_check() {
    __strix_status=$?
    builtin emulate -L zsh
    typeset -ga precmd_functions preexec_functions
    (( ${precmd_functions[(Ie)__strix_precmd]} )) || precmd_functions+=(__strix_precmd)
    (( ${preexec_functions[(Ie)__strix_preexec]} )) || preexec_functions+=(__strix_preexec)
    # The line editor runs what is scheduled too, and `vared` calls that in mid-command.
    [[ -z $__strix_owed || $zsh_eval_context[1] != sched ]] || __strix_prompt
    return __strix_status
}

__strix_take_command() {
    # An instant prompt (powerlevel10k) has the terminal put aside until the real prompt is up.
    # With no mark S, the command is typed there.
    [[ -t 0 ]] || return
    __strix_command=$(<$__strix_pending)
    __strix_ours=1
    __strix_mark S
}

if [[ -n ${STRIX_ONE_SHOT-} ]]; then
    # No prompt will come, but direnv and its like set PATH from their prompt hooks.
    __strix_ready() {
        [[ ! -e $__strix_pending.status ]] || source "$__strix_pending.status"
        for __strix_each in precmd ${precmd_functions[@]-}; do
            (( ! ${+functions[$__strix_each]} )) || "$__strix_each" </dev/null &>/dev/null || :
        done
        # An interactive zsh outlives SIGTERM. A lone program takes its place, unless there's a trap.
        [[ ${ZSH_EXECUTION_STRING#*;} != *[$';&|$\n']* ]] || trap 'exec /bin/sh -c "kill $$"' TERM
        __strix_mark S
    }
elif [[ -n $__strix_pending ]]; then
    # Outside any function, where `typeset` would make the command's variables local.
    sched +0 '{ ! __strix_take_command || \eval " $__strix_command"; } always '"$__strix_scheduled"
else
    sched +0 "$__strix_scheduled"
fi
unset STRIX_ONE_SHOT

if [[ -r ${ZDOTDIR-$HOME}/.zshenv ]]; then
    source "${ZDOTDIR-$HOME}/.zshenv" || :
fi
