# `history -p` takes the line that is running out of the history, if it went in.
# A hook of ours reads this far, to learn the command, before the line itself does.
{
    if [[ -o history && -z ${__strix_forgotten-} ]]; then \builtin history -p '' || \builtin :; fi
    __strix_forgotten=${__strix_peek-}
    [[ -z ${__strix_peek-} ]] || \builtin return 0
} >/dev/null 2>&1
