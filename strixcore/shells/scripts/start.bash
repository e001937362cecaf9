# Read by bash in place of ~/.bashrc. See launch.py for the marks.
# All of it is defined before the user's file is read, out of reach of their aliases.

__strix_nonce=${STRIX_NONCE-} __strix_pending=${STRIX_COMMAND-} __strix_ours=
__strix_one_shot=${STRIX_ONE_SHOT-}
unset STRIX_NONCE STRIX_COMMAND STRIX_ONE_SHOT STRIX_SHELL

__strix_mark() {
    builtin printf '\033]7843;%s;%s\007' "$__strix_nonce" "$1" >/dev/tty || :
}

__strix_prompt() {
    __strix_status=$?
    __strix_repair
    [[ -z $__strix_pending ]] || return 0
    if [[ -n $__strix_ours ]]; then
        __strix_status=${__strix_result:-$__strix_status} __strix_ours=
        [[ -z $__strix_one_shot ]] || builtin exit "$__strix_status"
        __strix_mark "E;$__strix_status"
    fi
    __strix_mark "D;$__strix_status"
}

__strix_take_command() {
    [[ -n $__strix_pending ]] || return 1
    [[ ! -e $__strix_pending.status ]] || . "$__strix_pending.status"
    __strix_command=$(<"$__strix_pending")
    __strix_pending= __strix_ours=1
    [[ -z $__strix_one_shot ]] || __strix_share_its_fate
    __strix_mark S
}

# A lone program takes the shell's place, so the session can name the signal that ends it.
__strix_share_its_fate() {
    if [[ $__strix_command != *[$';&|(`\n']* &&
        $(builtin type -t -- "${__strix_command%% *}") == file ]]; then
        __strix_command="builtin exec -- $__strix_command"
    else
        builtin trap 'exec /bin/sh -c "kill $$"' TERM
    fi
}

# The command runs from the hook, as job control is off while bash reads this file,
# and outside any function, where `declare` would make its variables local.
# The redirections keep `set -x` from tracing us.
__strix_hook='{ __strix_prompt; } 2>/dev/null'
if [[ -n $__strix_pending ]]; then
    __strix_hook+='; if { __strix_take_command; } 2>/dev/null; then \eval " $__strix_command"'
    __strix_hook+='; { __strix_result=$?; __strix_prompt; } 2>/dev/null; fi'
fi
__strix_start='\e]7843;'$__strix_nonce';C\a'

if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
    # In PS0 this expands to nothing, and puts the hook back after `unset PROMPT_COMMAND`,
    # unless that has been made read-only.
    declare -A __strix_locked=([-r]= [-rx]=)
    __strix_mend='${__strix_locked[-${PROMPT_COMMAND[*]@a}]-'
    __strix_mend+='${__strix_hook#"${PROMPT_COMMAND[7843]:=$__strix_hook}"}}'

    # PROMPT_COMMAND is an array, and assigning a string to it replaces only the first element.
    __strix_install() {
        local index
        for index in "${!PROMPT_COMMAND[@]}"; do
            [[ ${PROMPT_COMMAND[index]} != "$__strix_hook" ]] || unset 'PROMPT_COMMAND[index]'
        done
        PROMPT_COMMAND[7843]=$__strix_hook
        PS0=${PS0//"$__strix_mend"}
        ! builtin shopt -q promptvars || PS0+=$__strix_mend
    }
else
    __strix_keep_status() { return "$__strix_status"; }
    __strix_install() {
        [[ ${PROMPT_COMMAND-} == *"$__strix_hook"* ]] ||
            PROMPT_COMMAND=$__strix_hook$'\n__strix_keep_status && :\n'${PROMPT_COMMAND-}
    }
fi

__strix_repair() {
    # Assigning to a read-only variable would abort whatever called us.
    builtin declare -g PROMPT_COMMAND+= PS0+= 2>/dev/null || ((BASH_VERSINFO[0] < 4)) || return 0
    [[ ${PS0-} == *"$__strix_start"* ]] || PS0=${PS0-}$__strix_start
    __strix_install
    builtin export -n PS0 PROMPT_COMMAND
}

# Ctrl-C abandons the rest of this file along with the user's.
__strix_repair

if [[ $OSTYPE == darwin* && -r ~/.bash_profile ]]; then
    . ~/.bash_profile || :
elif [[ -r ~/.bashrc ]]; then
    . ~/.bashrc || :
fi
{ __strix_repair; } 2>/dev/null
# With PROMPT_COMMAND read-only the hook never runs. Run it once, to tell the prompts that
# follow from a question that the user's file asks.
if { [[ ${PROMPT_COMMAND[*]-} != *"$__strix_hook"* ]]; } 2>/dev/null; then
    \eval "$__strix_hook"
fi
