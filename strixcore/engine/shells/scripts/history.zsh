# A shell that read our start-up script has kept the line from its history and its preexec hooks,
# which now hear the command. Any other leaves the line out as it writes its history.
if (( ${+functions[__strix_announce]} )); then
    __strix_announce "$__strix_text"
elif [[ ${HISTORY_IGNORE-} != *'builtin . */line'* ]]; then
    HISTORY_IGNORE="(${HISTORY_IGNORE:+$HISTORY_IGNORE|}*builtin . */line?)"
fi
# Assignments before `eval` would last under POSIX_BUILTINS.
if [[ -o posix_builtins ]]; then __strix_plain='command'; else __strix_plain='builtin'; fi
