# Read by zsh because ZDOTDIR names this folder. It puts ZDOTDIR back, so that zsh goes on
# to the user's own files. See launch.py for the marks.

if [[ -n ${STRIX_ZDOTDIR+set} ]]; then ZDOTDIR=$STRIX_ZDOTDIR; else unset ZDOTDIR; fi
typeset -g __strix_nonce=${STRIX_NONCE-} __strix_pending=${STRIX_COMMAND-}
typeset -g __strix_owed=1 __strix_ours= __strix_command= __strix_status=0
# `&& :` passes the last status on to the prompt without setting off ERR_EXIT.
typeset -g __strix_scheduled='{ __strix_check 2>/dev/null && :; }'
typeset -ga __strix_forced __strix_muted
for __strix_each in ${=STRIX_FORCED-}; do
    __strix_copy=STRIX_FORCED_$__strix_each
    # zsh has uses of its own for some names: `path` is an array, and setting UID changes the user.
    [[ ${(tP)__strix_each-} == a* || $__strix_each == ((E|)[UG]ID|USERNAME) ]] ||
        __strix_forced+=("$__strix_each=${(P)__strix_copy-}")
    unset "$__strix_copy"
done
unset STRIX_ZDOTDIR STRIX_NONCE STRIX_COMMAND STRIX_SHELL STRIX_FORCED

# The first of the precmd hooks, since zsh has no other place after the user's last file.
__strix_force() {
    { builtin emulate -L zsh -o no_xtrace } 2>/dev/null
    for __strix_each in "${__strix_forced[@]}"; do
        builtin eval '\builtin export "$__strix_each"' 2>/dev/null
    done
    [[ -z ${STRIX_BIN-} || :$PATH: == *:"$STRIX_BIN":* ]] || PATH=$STRIX_BIN:$PATH
    builtin unset STRIX_BIN
    __strix_forced=() __strix_each= precmd_functions=(${precmd_functions:#__strix_force})
}
(( ! $#__strix_forced )) || precmd_functions=(__strix_force)

# Our line goes into a history that is thrown away, and past the user's preexec hooks.
__strix_history() {
    { builtin emulate -L zsh -o no_xtrace } 2>/dev/null
    [[ $1 == *'\builtin . '*"/line'"$'\n' ]] || return 0
    __strix_muted=($preexec_functions) preexec_functions=(__strix_preexec)
    if (( ${+functions[preexec]} )); then
        typeset -g __strix_muted_body=$functions[preexec]
        builtin unfunction preexec
    fi
    builtin fc -p
}

__strix_unmute() {
    { builtin emulate -L zsh -o no_xtrace -o no_aliases } 2>/dev/null
    (( ! $#__strix_muted )) || preexec_functions=($__strix_muted)
    (( ! ${+__strix_muted_body} )) || functions[preexec]=$__strix_muted_body
    __strix_muted=()
    builtin unset __strix_muted_body
}

# The hooks hear the command that our line stands for.
__strix_announce() {
    __strix_unmute
    for __strix_each in preexec "${preexec_functions[@]}"; do
        [[ $__strix_each == __strix_* ]] || (( ! ${+functions[$__strix_each]} )) ||
            "$__strix_each" "$1" "$1" "$1" || :
    done
}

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
    typeset -ga precmd_functions preexec_functions zshaddhistory_functions
    __strix_force
    __strix_unmute
    (( ${zshaddhistory_functions[(Ie)__strix_history]} )) ||
        zshaddhistory_functions+=(__strix_history)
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
    __strix_force
    __strix_command=$(<$__strix_pending)
    __strix_ours=1
    __strix_mark S
}

if [[ -n ${STRIX_ONE_SHOT-} ]]; then
    # No prompt will come, but direnv and its like set PATH from their prompt hooks.
    __strix_ready() {
        [[ ! -e $__strix_pending.status ]] || builtin source "$__strix_pending.status"
        __strix_force
        for __strix_each in precmd ${precmd_functions[@]-}; do
            (( ! ${+functions[$__strix_each]} )) || "$__strix_each" </dev/null &>/dev/null || :
        done
        # An interactive zsh outlives SIGTERM. A lone program takes its place, unless there's a trap.
        if [[ ${ZSH_EXECUTION_STRING#*;} == *[$';&|$\n']* ]]; then
            trap 'exec /bin/sh -c "kill $$"' TERM
            # After `set -m`, a job would stop as it takes the terminal. Jobs do not inherit this.
            [[ -o monitor ]] || trap '' TTOU
        fi
        # The log-out files are for a person, and what they print is not the command's.
        builtin unsetopt rcs
        __strix_mark S
    }
elif [[ -n $__strix_pending ]]; then
    # Outside any function, where `typeset` would make the command's variables local.
    sched +0 '{ ! __strix_take_command || \builtin eval " $__strix_command"; } always '"$__strix_scheduled"
else
    sched +0 "$__strix_scheduled"
fi
unset STRIX_ONE_SHOT

if [[ -r ${ZDOTDIR-$HOME}/.zshenv ]]; then
    source "${ZDOTDIR-$HOME}/.zshenv" || :
fi
