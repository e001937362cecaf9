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
