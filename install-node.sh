#!/bin/sh
# Make this machine a Strix node: install strixd in ~/.local/share/strixd, then run `strixd --init`.
set -eu

fail() {
    printf 'install-node.sh: %s\n' "$1" >&2
    exit "${2:-1}"
}

usage='usage: install-node.sh SOURCE [FLAG...]

SOURCE is a strixd-VERSION.tar.gz (a path or a URL), a checkout, a git URL, a wheel or an sdist.
Flags go to `strixd --init`: --relay URL, --no-account, --no-service, --no-copy, --force.'

case ${1:-} in
    -h | --help) printf '%s\n' "$usage" && exit ;;
    '' | -*) fail "$usage" 2 ;;
esac
case $(uname -s) in
    CYGWIN* | MINGW* | MSYS*) fail 'on Windows, run this inside WSL (`wsl --install`)' ;;
esac
source=$1
shift

# Generated: find_python.sh
# Sets $python to a Python of 3.11 or later, which uv fetches if there is none.
# It also crosses ssh as one line for any login shell: so a semicolon ends each command, and there
# is no single quote, backslash or exclamation mark.
python_will_do() {
    "$1" -I -c "import sys; sys.exit(sys.version_info < (3, 11))" </dev/null 2>/dev/null &&
        python=$1;
};
python_on_path() {
    folders=$PATH:;
    while [ -n "$folders" ]; do
        folder_on_path=${folders%%:*}; folders=${folders#*:};
        case $folder_on_path in /*) python_in "$folder_on_path" && return ;; esac;
    done;
    return 1;
};
python_in() {
    for place; do
        for program in "$place"/python3 "$place"/python3.1[1-9]; do
            python_will_do "$program" && return;
        done;
    done;
    return 1;
};
find_uv() {
    for uv in uv "$HOME"/.local/bin/uv "$HOME"/.cargo/bin/uv /opt/homebrew/bin/uv; do
        command -v "$uv" >/dev/null && return;
    done;
    return 1;
};
python_from_uv() {
    find_uv && UV_PYTHON_INSTALL_BIN=0 "$uv" python install --no-config ">=3.11" </dev/null >&2 &&
        python_will_do "$("$uv" python find --no-config --system ">=3.11")";
};
# The PATH that ssh gives has none of these folders.
python_on_path ||
    python_in /opt/homebrew/bin /opt/homebrew/opt/python@3*/bin /usr/local/opt/python@3*/bin ||
    python_in /home/linuxbrew/.linuxbrew/bin /opt/local/bin "$HOME"/.local/bin ||
    python_in /Library/Frameworks/Python.framework/Versions/*/bin ||
    python_in "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin "$HOME"/.local/share/uv/python/*/bin ||
    python_in "$HOME"/.local/share/mise/installs/python/*/bin "$HOME"/.asdf/installs/python/*/bin ||
    python_in "$HOME"/*conda3/bin "$HOME"/miniforge3/bin "$HOME"/.local/share/strixd/current/bin ||
    python_from_uv || {
    echo "Strix needs Python 3.11 or later: install that, or uv, which will fetch it." >&2;
    exit 1;
};
# End of generated lines

case $source in
    *://*.whl | *://*.tar.gz | *://*.zip | git+*) ;;
    *://*) source=git+$source ;;
    *@*:*) source=git+ssh://${source%%:*}/${source#*:} ;;
    /*) ;;
    *) source=$PWD/$source ;;
esac
case $source in
    /*) [ -e "$source" ] || fail "$source does not exist" ;;
esac

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' HUP INT TERM

case ${source##*/} in
    strixd-*.tar.gz)
        bundle=$source
        if [ ! -e "$source" ]; then
            bundle=$scratch/bundle
            "$python" -I -c 'import sys, urllib.request as web; web.urlretrieve(*sys.argv[1:])' \
                "$source" "$bundle" 2>"$scratch/why" || fail "cannot fetch it: $(tail -n 1 "$scratch/why")"
        fi
        tar xzf "$bundle" -C "$scratch" || fail 'the archive is damaged; get it again'
        set -- "$scratch"/strixd-*/strix-*.whl "$source" --init "$@"
        ;;
    *)
        # The wheel that ensurepip would install runs as it is.
        wheels=$("$python" -I -c 'import sysconfig as c
print(c.get_config_var("WHEEL_PKG_DIR") or c.get_path("stdlib") + "/ensurepip/_bundled")')
        for pip in "$wheels"/pip-*.whl; do :; done
        if [ ! -e "$pip" ]; then
            package=python3.$("$python" -I -c 'import sys; print(sys.version_info[1])')-venv
            fail "$python comes without pip; install $package, or use a strixd-VERSION.tar.gz"
        fi
        echo 'Building Strix...' >&2
        tree=$source
        if [ -d "$source" ]; then
            [ -d "$source/strixcore" ] || fail "$source is not a checkout of Strix"
            # pip builds in place, where it may not write, and would take in an old build's files.
            tree=$scratch/source
            mkdir "$tree"
            (cd "$source" && tar cf - pyproject.toml README.md strixcore frontends share) |
                tar xf - -C "$tree"
        fi
        "$python" -I "$pip/pip" --quiet --disable-pip-version-check \
            wheel --no-deps --wheel-dir "$scratch/built" "$tree" || fail 'Strix could not be built'
        set -- "$scratch"/built/*.whl "$source" --init "$@"
        ;;
esac

start='import sys
sys.path.insert(0, sys.argv[1])
try:
    from strix_frontends.cli.setup.bootstrap import main
except ImportError:
    sys.exit("install-node.sh: that source is another project, not this Strix")
main()'

# Under `curl | sh` stdin is this script, and signing in needs the terminal.
if [ ! -t 0 ] && [ -t 2 ] && (: </dev/tty) 2>/dev/null; then
    "$python" -I -c "$start" "$@" </dev/tty
else
    "$python" -I -c "$start" "$@"
fi
