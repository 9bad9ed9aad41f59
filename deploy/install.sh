#!/bin/sh
# Checks this folder, loads the image, the models and any libraries, and starts the appliance.
# It needs no network.
# Over an earlier release, it keeps that one's settings, and a copy of its data for rollback.sh.
# Usage: [SIGNER=FINGERPRINT] install.sh [OLD_FOLDER]
set -eu
old=${1:+$(cd "$1" && pwd -P)}
cd "$(dirname "$0")"
. ./common.sh

containers=$(docker ps --all --filter label=com.docker.compose.project=second-reader \
    --format '{{.Label "com.docker.compose.project.working_dir"}}')
old=${old:-$(echo "$containers" | head -n 1)}
if [ ! -f "$old/.env" ] || [ "$(cd "$old" && pwd -P)" = "$(pwd -P)" ]; then
    [ $# = 0 ] || fail "$1 is not the folder of an earlier installation."
    old=
fi
if [ -z "$old" ] && [ ! -f .env ] && has_volume data; then
    fail "There is a site here, and its settings would be lost. Run: $0 OLD_FOLDER (or make a .env)."
fi

SIGNER=${SIGNER:-$(setting SIGNER .env)}
SIGNER=${SIGNER:-${old:+$(setting SIGNER "$old/.env")}}
SIGNER=$SIGNER sh verify.sh

if has_volume before-upgrade && with_copy before-upgrade '! ours /data && ours /copy' 2>/dev/null; then
    fail "A later release has had this site's data. Run rollback.sh in its folder."
fi
if [ -n "$old" ] && [ ! -f .env ]; then
    (cd "$old" && grep ' compose' SHA256SUMS | sha256sum --check --quiet) ||
        fail "That file was edited in $old. Put your changes in a compose file of your own here," \
            "name it under COMPOSE_FILE in a .env here, and run this again."
fi

carry() { # what the site's own compose file needs from the old folder
    [ -n "$old" ] && [ -e "$old/$1" ] && [ ! -e "$1" ] || return 0
    mkdir -p "$(dirname "$1")"
    if [ -d "$old/$1" ]; then
        ln -s "$old/$1" "$1" && echo "$1 stays in $old, and is linked from here."
    else
        cp -p "$old/$1" "$1"
    fi
}

files=$(setting COMPOSE_FILE release.env)
own=$(setting COMPOSE_FILE .env):${old:+$(setting COMPOSE_FILE "$old/.env")}
for file in compose.override.yaml compose.override.yml; do # read unasked if there is no list
    [ "$own" != : ] || [ ! -f "${old:-.}/$file" ] || own=$file
done
IFS=:
for file in $own; do
    case :$files:compose.cuda.yaml:: in *":${file#./}:"*) continue ;; esac
    files=$files:${file#./}
    carry "$file"
    [ -f "$file" ] || fail "COMPOSE_FILE names $file, which is not there."
    grep -oE "(^|[[:space:]\"'[])\.\.?/[^]:,\"'[:space:]]+" "$file" | sed 's/^[^.]*//' |
        while read -r path; do carry "$path"; done
done
unset IFS

previous=${old:-$(setting PREVIOUS .env)}
install -m 600 /dev/null .env.new
{
    for file in ${old:+"$old/.env"} .env; do [ ! -f "$file" ] || awk 1 "$file"; done |
        awk '!/^[ \t]*(export +)?(TARGET|COMPOSE_FILE|SIGNER|PREVIOUS) *=/ && !seen[$0]++'
    printf "%s='%s'\n" TARGET "$(setting TARGET release.env)" COMPOSE_FILE "$files" \
        SIGNER "$SIGNER" PREVIOUS "$previous"
} >.env.new
mv .env.new .env
docker compose config --quiet

setup() { # SCRIPT ARGUMENT...: success is a last word, as in `with_copy`
    script=$1
    shift
    said=$(docker compose run --rm -T --entrypoint sh setup -ec "$script
        echo done" "$@") && [ "$said" = done ]
}

stopped=
give_up() {
    [ -n "$stopped" ] || fail "$@"
    docker compose start
    fail "$@" "The earlier release runs again."
}

docker load --input image.tar
if [ "$(setting TARGET release.env)" = cuda ]; then
    setup 'nvidia-smi -L >&2' ||
        fail "The container cannot reach a GPU. It needs a driver for CUDA 13 and the NVIDIA" \
            "container toolkit. Nothing was stopped."
fi
if has_volume data && ! with_copy before-upgrade 'ours /data'; then
    docker compose stop
    stopped=yes
    if [ "${KEEP_COPY:-yes}" = no ]; then
        with_copy before-upgrade 'empty /copy'
    elif with_copy before-upgrade 'ours /data || keep'; then
        echo "The data as it was is kept for rollback.sh. Erasure does not reach that copy, so once"
        echo "you are content: docker volume rm second-reader_before-upgrade"
    else
        give_up "The data could not be copied. Make room, or take a backup and set KEEP_COPY=no."
    fi
fi
# The data is marked as this release's last, so that a second try takes a fresh copy.
setup '
    appliance models import /bundle/models.tar --signer "$2" >&2
    [ -z "$3" ] || appliance library import "/bundle/$3" --signer "$2" >&2
    umask 077; mkdir -p /data/tls; cd /data/tls
    [ -f key.pem ] || openssl req -x509 -newkey rsa:3072 -nodes -days 825 -keyout key.pem \
        -out certificate.pem -subj "/CN=$0" -addext "subjectAltName=DNS:$0,DNS:localhost" 2>/dev/null
    echo "$1" >/data/.release.new; mv -f /data/.release.new /data/.release' \
    "$(hostname)" "$(release)" "$SIGNER" "$([ ! -f libraries.tar ] || echo libraries.tar)" ||
    give_up "The models, the libraries or the certificate are not in place. Mend that, and run this again."
docker compose up --detach --force-recreate
echo "Second Reader is starting at https://localhost:7860/"
echo "A new site's first password is in: docker compose logs appliance"
