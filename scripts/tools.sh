# Sourced by the other scripts, from the top of the checkout. It finds the
# programs that they need, and installs missing ones from Debian or conda-forge.

tools="${LATER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/later/tools}"

have() {
	for dir in "$tools"/*/bin /usr/lib/postgresql/*/bin /usr/sbin; do
		case ":$PATH:" in *":$dir:"*) ;; *) [ -d "$dir" ] && PATH="$PATH:$dir" ;; esac
	done
	command -v "$1" >/dev/null
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

from_debian() {
	have apt-get && as_root true 2>/dev/null || return 1
	echo "installing $1 from Debian" >&2
	[ -n "${apt_updated:-}" ] || { as_root apt-get update -qq && apt_updated=yes; }
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1" >/dev/null
}

from_conda_forge() {
	for installer in micromamba mamba conda; do
		if have "$installer"; then
			echo "installing $1 from conda-forge" >&2
			"$installer" create -y -q -p "$tools/${1%%=*}" --override-channels -c conda-forge "$1" >/dev/null
			return
		fi
	done
	return 1
}

# need PROGRAM DEBIAN-PACKAGE CONDA-FORGE-PACKAGE, with - where there is none.
need() {
	have "$1" && return
	[ "$2" != - ] && from_debian "$2" && have "$1" && return
	[ "$3" != - ] && from_conda_forge "$3" && have "$1" && return
	echo "$1 is missing, and there is no way to install it here" >&2
	return 1
}
