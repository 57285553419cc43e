# shellcheck shell=bash
# Debian's headless Chromium, in which the tests open reports. Like the other tools, it is only unpacked into a cache.

BROWSER=${TOOLS%/*}/browser-$(sha256sum <"${BASH_SOURCE[0]}" | cut -c-8)

fetch_browser() {
    local TOOLS=$BROWSER
    say "fetching Chromium into $BROWSER (once, about 400 MiB)"
    rm -rf "$BROWSER"
    private_apt update
    # Chromium starts its own processes, so it must run with the host's loader, and the libraries that go with it.
    unpack_debs root -o Dir::State::status=/var/lib/dpkg/status --reinstall chromium-headless-shell chromium-common \
        fonts-inter >&2
    rm -rf "$BROWSER/apt"
    cat >"$BROWSER/fonts.conf" <<END
<fontconfig><dir>$BROWSER/root/usr/share/fonts</dir><cachedir>$BROWSER/font-cache</cachedir></fontconfig>
END
    cat >"$BROWSER/launcher" <<'END'
#!/bin/sh
here=${0%/*}
libraries=$(echo "$here"/root/usr/lib/*-linux-gnu)
export LD_LIBRARY_PATH="$libraries:$libraries/pulseaudio:$here/root/usr/lib/chromium" FONTCONFIG_FILE="$here/fonts.conf"
exec "$here/root/usr/lib/chromium/chromium-headless-shell" "$@"
END
    chmod +x "$BROWSER/launcher"
    mv "$BROWSER/launcher" "$BROWSER/chromium"
}

install_browser() {
    command -v apt-get >/dev/null || die "needs Debian, whose Chromium it unpacks; or set CHROMIUM to a headless one"
    mkdir -p "${BROWSER%/*}"
    (
        flock 9
        [ -e "$BROWSER/chromium" ] || fetch_browser
    ) 9>"$BROWSER.lock"
}
