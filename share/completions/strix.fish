function __strix_complete
    set -l words (commandline -opc) (commandline -ct)
    set -g __strix_found (printf '%s\0' $words[2..] | strix completion fish --suggest)
    set -q __strix_found[1]
end
complete -c strix -f -n __strix_complete -a '$__strix_found'
