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

for python in python3 python3.14 python3.13 python3.12 python3.11 none; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
done
[ "$python" != none ] || fail 'this machine needs Python 3.11 or later'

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
        [ -e "$pip" ] ||
            fail 'this Python comes without pip; install python3-venv, or use a strixd-VERSION.tar.gz'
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
