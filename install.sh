#!/bin/sh
# Install or upgrade Strix in ~/.strix-env, and link `strix` into ~/.local/bin.
set -eu

fail() {
    printf 'install.sh: %s\n' "$1" >&2
    exit "${2:-1}"
}

usage='usage: install.sh [SOURCE]

SOURCE is a checkout, a git URL, a wheel or an sdist. The default is the checkout of this script.'

case ${1:-} in
    -h | --help) printf '%s\n' "$usage" && exit ;;
    -*) fail "$usage" 2 ;;
esac
case $(uname -s) in
    CYGWIN* | MINGW* | MSYS*) fail 'on Windows, run this inside WSL (`wsl --install`)' ;;
    Darwin) [ "$(uname -r | cut -d . -f 1)" -ge 22 ] || fail 'Strix needs macOS 13 or later' ;;
esac
source=${1:-$(dirname "$0")}
case $source in
    *://*.whl | *://*.tar.gz | *://*.zip | git+*) ;;
    *://*) source=git+$source ;;
    *)
        if [ -e "$source" ]; then
            case $source in /*) ;; *) source=$PWD/$source ;; esac
        else
            case $source in *@*:*) ;; *) fail "$source does not exist" ;; esac
            source=git+ssh://${source%%:*}/${source#*:}
        fi
        ;;
esac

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

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' HUP INT TERM
# They would send the files elsewhere, or have pip take another Python's packages for ours.
unset PIP_PREFIX PIP_TARGET PIP_ROOT PYTHONHOME PYTHONPATH

if [ -d "$source" ]; then
    [ -d "$source/strixcore" ] || fail "$source is not a checkout of Strix"
    # pip builds in place, where it may not write, and would take in an old build's files.
    mkdir "$scratch/source"
    (cd "$source" && tar cf - pyproject.toml README.md strixcore frontends share) |
        tar xf - -C "$scratch/source"
    source=$scratch/source
fi

# One that works is kept, because live sessions run on it.
env=$HOME/.strix-env
pip() { PIP_USER=0 "$env/bin/python" -I -m pip --quiet --disable-pip-version-check "$@" </dev/null; }
chosen=$python
if ! { python_will_do "$env/bin/python" && pip --version; } >/dev/null 2>&1; then
    [ ! -e "$env" ] || [ -e "$env/pyvenv.cfg" ] ||
        fail "$env is not a Python environment; move it away"
    "$chosen" -I -m venv --clear "$env" >"$scratch/why" 2>&1 ||
        { find_uv && "$uv" venv --quiet --no-config --clear --seed --python "$chosen" "$env"; } ||
        case $(cat "$scratch/why") in
            *ensurepip*)
                # Ubuntu's python3-venv is for its own Python, which may be too old.
                minor=$("$chosen" -I -c 'import sys; print(sys.version_info[1])')
                fail "$chosen comes without pip: install python3.$minor-venv, or uv"
                ;;
            *) fail "cannot make $env: $(tail -n 1 "$scratch/why")" ;;
        esac
fi

echo "Installing Strix in $env..." >&2
pip wheel --no-deps --wheel-dir "$scratch/built" "$source" || fail 'Strix could not be built'
set -- "$scratch"/built/*.whl
"$env/bin/python" -I -m zipfile -l "$1" | grep '^strix_frontends/' >/dev/null ||
    fail 'that source is another project, not this Strix'
# pip passes over a wheel whose version it has, though the code may be newer.
{ pip install --only-binary :all: "$1[notify]" && pip install --force-reinstall --no-deps "$1"; } ||
    fail 'pip failed; Strix needs a package index, and 64-bit macOS or Linux with glibc'
"$env/bin/strix" install >&2
