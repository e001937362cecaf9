# Read by bash in place of its start-up files, which it reads in turn. See launch.py for the marks.
# All of it is parsed before the user's files are read, out of reach of their aliases.

# Only in POSIX mode does a login shell read a file of our choice, the one that ENV names.
if [[ -o posix ]]; then
    set +o posix
    shopt -u inherit_errexit 2>/dev/null
    [[ ${MAILCHECK-} != 600 ]] || MAILCHECK=60
    [[ -z ${STRIX_NEW_HISTFILE-} ]] || HISTFILE=~/.bash_history
    if [[ -n ${STRIX_ENV+set} ]]; then ENV=$STRIX_ENV; else unset ENV; fi
fi

__strix_nonce=${STRIX_NONCE-} __strix_pending=${STRIX_COMMAND-} __strix_ours= __strix_result=
__strix_one_shot=${STRIX_ONE_SHOT-} __strix_forced=() __strix_path=$PATH __strix_rc_read=
for __strix_each in ${STRIX_FORCED-}; do
    __strix_copy=STRIX_FORCED_$__strix_each
    __strix_forced+=("$__strix_each=${!__strix_copy-}")
    unset "$__strix_copy"
done
unset STRIX_NONCE STRIX_COMMAND STRIX_ONE_SHOT STRIX_SHELL STRIX_ENV STRIX_NEW_HISTFILE STRIX_FORCED

__strix_mark() {
    builtin printf '\033]7843;%s;%s\007' "$__strix_nonce" "$1" >/dev/tty || :
}

__strix_prompt() {
    __strix_repair
    [[ -z $__strix_pending ]] || return 0
    if [[ -n $__strix_ours ]]; then
        __strix_ours= __strix_result=${__strix_result:-$__strix_status}
        [[ -z $__strix_one_shot ]] || __strix_finish
        __strix_mark "E;$__strix_result"
    elif [[ -n ${__strix_typed+set} || $__strix_status != "${__strix_before-}" ]]; then
        __strix_result=
    fi
    # $? never holds the status of a command that a hook ran. Ours stands until another command
    # is entered, however often the hooks run before that.
    __strix_mark "D;${__strix_result:-$__strix_status}"
}

__strix_take_command() {
    [[ -n $__strix_pending ]] || return 1
    [[ ! -e $__strix_pending.status ]] || builtin . "$__strix_pending.status"
    __strix_command=$(<"$__strix_pending")
    __strix_pending= __strix_ours=1 __strix_before=$__strix_status
    builtin unset __strix_typed
    [[ -z $__strix_one_shot ]] || __strix_prepare_to_end
    __strix_mark S
}

__strix_prepare_to_end() {
    # No prompt will offer `fg`. Without job control, the kernel drops a request to suspend.
    builtin set +m
    builtin shopt -u huponexit
    # A lone program takes the shell's place, so the session can name the signal that ends it.
    if [[ $__strix_command != *[$';&|(`\n']* &&
        $(builtin type -t -- "${__strix_command%% *}") == file ]]; then
        __strix_command="\\builtin exec -- $__strix_command"
        return
    fi
    __strix_heed_signals
}

# An interactive bash ignores SIGTERM. It stops that before an exec, and stays if the exec fails.
# Before 5 it forgets its traps then.
__strix_heed_signals() {
    local before=$(builtin trap -p; builtin shopt -p execfail || :)
    [[ $- != *e* ]] || before+=$'\nbuiltin set -e'
    builtin set +e
    builtin shopt -s execfail
    builtin exec /dev/null/none || :
    builtin eval "$before"
}

# As `exit`, but for ~/.bash_logout, which is for a person and may clear the screen.
__strix_finish() {
    builtin eval "\\builtin set -- $(builtin trap -p EXIT)"
    builtin trap - EXIT
    __strix_give "$__strix_result" && :
    builtin eval "${3-}"
    ENV= builtin exec /bin/sh -c "exit $__strix_result"
}

__strix_give() { return "$1"; }

# The command runs from the hook, as job control is off while bash reads this file,
# and outside any function, where `declare` would make its variables local.
# The redirections keep `set -x` from tracing us, and bash-preexec from hearing us.
# With nowhere to print, `trap -p` fails if there is a trap.
__strix_check='\builtin trap -p DEBUG >&- && [[ -z ${BLE_VERSION-} ]] || __strix_hide'
__strix_hook="{ __strix_status=\$?; $__strix_check; __strix_prompt; } >/dev/null 2>&1"
if [[ -n $__strix_one_shot ]]; then
    __strix_check='\builtin trap - DEBUG'
    __strix_hook="{ __strix_status=\$?; $__strix_check; } >/dev/null 2>&1"
    __strix_hook+='; { __strix_prompt; } 2>/dev/null'
fi
if [[ -n $__strix_pending ]]; then
    __strix_hook+='; if { __strix_take_command; } >/dev/null 2>&1'
    __strix_hook+='; then \builtin eval " $__strix_command"'
    __strix_hook+='; { __strix_result=$?; __strix_prompt; } 2>/dev/null; fi'
fi
__strix_start='\e]7843;'$__strix_nonce';C\a'

# A DEBUG trap, or a line editor in shell code, takes what follows the user's prompt hooks for the
# next command. So ours is left to be typed, and the hook moves to a subshell, which no trap sees.
__strix_hide() {
    __strix_pending= __strix_result=
    __strix_replace_hook '{ (__strix_hidden_prompt) || __strix_repair; } >/dev/null 2>&1'
}

__strix_hidden_prompt() {
    __strix_mark "D;$?"
    [[ ${PS0-} == *"$__strix_start"* ]] && ! __strix_lacks_preexec
}

__strix_lacks_preexec() {
    [[ -n ${preexec_functions+set} && $preexec_functions != __strix_preexec ]]
}

# The first of bash-preexec's hooks. The rest are told the command that our line stands for.
__strix_preexec() {
    [[ $BASH_COMMAND == '\builtin . '*"/line'" ]] || return 0
    local __strix_peek=1
    builtin eval "$BASH_COMMAND"
    this_command=$__strix_text
}

if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
    # In PS0 this expands to nothing. It notes that a command was entered, and puts the hook back
    # after `unset PROMPT_COMMAND`, unless that has been made read-only.
    declare -A __strix_locked=([-r]= [-rx]=)
    __strix_mend='${__strix_typed=}${__strix_locked[-${PROMPT_COMMAND[*]@a}]-'
    __strix_mend+='${__strix_hook#"${PROMPT_COMMAND[7843]:=$__strix_hook}"}}'

    # PROMPT_COMMAND is an array, and assigning a string to it replaces only the first element.
    __strix_replace_hook() {
        local index
        __strix_is_writable || return 0
        for index in "${!PROMPT_COMMAND[@]}"; do
            [[ ${PROMPT_COMMAND[index]} != "$__strix_hook" ]] || unset 'PROMPT_COMMAND[index]'
        done
        __strix_hook=$1 PROMPT_COMMAND[7843]=$1
    }
    __strix_install() {
        __strix_replace_hook "$__strix_hook"
        PS0=${PS0//"$__strix_mend"}
        if builtin shopt -q promptvars; then PS0+=$__strix_mend; else __strix_typed=; fi
    }
else
    # Here the hook comes first, where it is taken for one of the user's.
    __strix_replace_hook() { :; }
    __strix_install() {
        __strix_typed=
        [[ ${PROMPT_COMMAND-} == *"$__strix_hook"* ]] ||
            PROMPT_COMMAND=$__strix_hook$'\n__strix_give "$__strix_status" && :\n'${PROMPT_COMMAND-}
    }
fi

# Assigning to a read-only variable would abort whatever called us.
__strix_is_writable() {
    builtin declare -g PROMPT_COMMAND+= PS0+= 2>/dev/null || ((BASH_VERSINFO[0] < 4))
}

__strix_repair() {
    ! __strix_lacks_preexec || preexec_functions=(__strix_preexec "${preexec_functions[@]}")
    __strix_is_writable || return 0
    [[ ${PS0-} == *"$__strix_start"* ]] || PS0=${PS0-}$__strix_start
    __strix_install
    builtin export -n PS0 PROMPT_COMMAND
}

# Debian's /etc/profile starts PATH afresh. What it lost, other than the system's, goes in front.
__strix_restore_path() {
    local folder lost= rest=$__strix_path:
    while [[ -n $rest ]]; do
        folder=${rest%%:*} rest=${rest#*:}
        [[ $folder != /* || :$PATH:/sbin:/usr/sbin:/usr/local/sbin: == *":$folder:"* ]] ||
            lost+=$folder:
    done
    PATH=$lost$PATH
}

# A DEBUG trap, while the profile is read: bash keeps no list of the files that it has sourced.
__strix_watch() {
    [[ -z $__strix_rc_read && ${BASH_SOURCE[1]-} -ef ~/.bashrc ]] || return 0
    __strix_stop_watching
    __strix_rc_read=1
}

__strix_stop_watching() {
    if [[ $(builtin trap -p DEBUG) == "trap -- '__strix_watch \"\$_\"' DEBUG" ]]; then
        builtin trap - DEBUG
    else
        __strix_rc_read=1 # The profile has set a trap of its own, and so is a whole set-up.
    fi
    builtin shopt -q extdebug || builtin set +T
}

# Assigning HISTFILESIZE cuts the file at once. A .bashrc that a login would not have read must
# not cut the history that the profile keeps, so the file is put aside, and the larger limits win.
__strix_set_history_aside() {
    [[ -n ${HISTSIZE+set}${HISTFILESIZE+set} && -n ${HISTFILE-} ]] || return 0
    __strix_history=("$HISTFILE" "${HISTSIZE-500}" "${HISTFILESIZE-${HISTSIZE-}}")
    builtin printf -v HISTFILE /dev/null/
}

__strix_restore_history() {
    [[ -n ${__strix_history+set} ]] || return 0
    __strix_raise HISTSIZE "${__strix_history[1]}"
    __strix_raise HISTFILESIZE "${__strix_history[2]}"
    [[ ${HISTFILE-} != /dev/null/ ]] || HISTFILE=$__strix_history
}

# Whatever is not a plain number means that there is no limit.
__strix_raise() {
    [[ ${!1-} =~ ^[0-9]+$ ]] || return 0
    [[ $2 =~ ^[0-9]+$ ]] && ((10#$2 <= 10#${!1})) || builtin printf -v "$1" %s "$2"
}

# Ctrl-C abandons the rest of this file along with the user's.
__strix_repair

# Outside any function, where `declare` would make their variables local.
{
    if [[ -r /etc/profile ]]; then
        builtin . /etc/profile || :
        __strix_restore_path
    fi
    for __strix_profile in ~/.bash_profile ~/.bash_login ~/.profile ''; do
        [[ ! -r $__strix_profile ]] || break
    done
    if [[ -n $__strix_profile ]]; then
        if builtin trap -p DEBUG >&- 2>&-; then builtin trap '__strix_watch "$_"' DEBUG; fi
        builtin set -T
        builtin . "$__strix_profile" || :
        { [[ -n $__strix_rc_read ]] || __strix_stop_watching; } 2>/dev/null
    fi
    if [[ -z $__strix_rc_read && -r ~/.bashrc ]]; then
        { __strix_set_history_aside || :; } 2>/dev/null
        builtin . ~/.bashrc || :
        { __strix_restore_history || :; } 2>/dev/null
    fi
    {
        ((${#__strix_forced[@]} == 0)) || builtin export "${__strix_forced[@]}" || :
        [[ -z ${STRIX_BIN-} || :$PATH: == *:"$STRIX_BIN":* ]] || PATH=$STRIX_BIN:$PATH
        builtin unset __strix_forced STRIX_BIN
        # These would save our line before the line can take itself out of the history.
        if [[ ${PS0-} == *'history -a'* || -n ${BLE_VERSION-} ]] || { ! builtin trap -p DEBUG >&- &&
            [[ $(builtin trap -p DEBUG) == *'history -a'* ]]; }; then
            HISTIGNORE=${HISTIGNORE:+$HISTIGNORE:}' ?builtin . */line?'
        fi
        # Before 4.4, as on a Mac, bash knows no pastes, and would run a prefill's lines.
        if [[ -z $__strix_one_shot ]] && ! builtin bind -q bracketed-paste-begin; then
            for __strix_each in emacs vi-insert; do
                builtin bind -m "$__strix_each" '"\e[200~": quoted-insert' '"\e[201~": ""' || :
            done
        fi
        builtin eval "$__strix_check"
        __strix_repair
    } >/dev/null 2>&1
    # With PROMPT_COMMAND read-only the hook never runs. Run it once, to tell the prompts that
    # follow from a question that the user's file asks.
    if { [[ ${PROMPT_COMMAND[*]-} != *"$__strix_hook"* && -z ${BLE_VERSION-} ]]; } 2>/dev/null; then
        builtin eval "$__strix_hook"
    fi
}
