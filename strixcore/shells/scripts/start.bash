# Read by bash in place of ~/.bashrc. See launch.py for the marks.
# All of it is defined before the user's file is read, out of reach of their aliases.

__strix_nonce=${STRIX_NONCE-} __strix_pending=${STRIX_COMMAND-} __strix_ours=
unset STRIX_NONCE STRIX_COMMAND STRIX_SHELL

__strix_mark() {
    builtin printf '\033]7843;%s;%s\007' "$__strix_nonce" "$1" >/dev/tty || :
}

__strix_prompt() {
    __strix_status=$?
    __strix_repair
    [[ -z $__strix_pending ]] || return 0
    if [[ -n $__strix_ours ]]; then
        __strix_status=${__strix_result:-$__strix_status} __strix_ours=
        __strix_mark "E;$__strix_status"
    fi
    __strix_mark "D;$__strix_status"
}

__strix_take_command() {
    [[ -n $__strix_pending ]] || return 1
    __strix_command=$(<"$__strix_pending")
    __strix_pending= __strix_ours=1
    __strix_mark S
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
    # PROMPT_COMMAND is an array, and assigning a string to it replaces only the first element.
    __strix_install() {
        [[ ${PROMPT_COMMAND[*]-} == *"$__strix_hook"* ]] || PROMPT_COMMAND[7843]=$__strix_hook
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
    __strix_install
    [[ ${PS0-} == *"$__strix_start"* ]] || PS0=${PS0-}$__strix_start
    builtin export -n PS0 PROMPT_COMMAND
}

__strix_ready() {
    if [[ $__strix_pending != - ]]; then
        __strix_repair
        return 0
    fi
    # No prompt will come, but direnv and its like set PATH from their prompt hooks.
    for __strix_each in ${PROMPT_COMMAND[@]+"${PROMPT_COMMAND[@]}"}; do
        builtin eval "$__strix_each" </dev/null >/dev/null || :
    done
    __strix_mark S
}

# Ctrl-C abandons the rest of this file along with the user's.
[[ $__strix_pending == - ]] || __strix_repair

if [[ $OSTYPE == darwin* && -r ~/.bash_profile ]]; then
    . ~/.bash_profile || :
elif [[ -r ~/.bashrc ]]; then
    . ~/.bashrc || :
fi
{ __strix_ready; } 2>/dev/null
