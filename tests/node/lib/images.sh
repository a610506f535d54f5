# shellcheck shell=bash
# Builds the node's images into WORK/images. It runs in private namespaces, but on the machine's network.
set -euo pipefail
work=$1
# shellcheck source=lib/tools.sh
source "$(dirname "$0")/tools.sh"

buildah() {
  # The Dockerfile's cache mounts live under TMPDIR, so a second build compiles only what changed.
  TMPDIR=$cache/image-build BUILDAH_ISOLATION=chroot command buildah --storage-driver vfs \
    --root "$work/buildah" --runroot "$work/buildah-run" "$@"
}

# build NAME ARGUMENT...
build() {
  quietly images buildah bud --signature-policy "$policy" --network host --tag "localhost/$1:test" "${@:2}"
}

# save NAME [IMAGE]
save() {
  quietly images buildah push --signature-policy "$policy" "${2:-localhost/$1:test}" \
    "docker-archive:$work/images/$1.tar:localhost/$1:test"
}

# from_folder NAME FOLDER INSTRUCTION...
from_folder() {
  printf '%s\n' 'FROM scratch' 'COPY . /' "${@:3}" >"$work/$1.Dockerfile"
  build "$1" --file "$work/$1.Dockerfile" "$2"
}

# add_program FOLDER PROGRAM PATH: with the libraries that it loads, if any.
add_program() {
  install -D "$2" "$1$3"
  { LD_LIBRARY_PATH='' ldd "$2" 2>/dev/null || true; } | awk '{ for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' |
    xargs -r cp --parents --dereference --target-directory "$1"
}

build_fixtures() {
  local root=$work/toolbox applet
  add_program "$root" "$(command -v busybox)" /bin/busybox
  for applet in sh sleep base64 wget; do ln -s busybox "$root/bin/$applet"; done
  from_folder pause "$root" 'USER 65535' 'ENTRYPOINT ["/bin/sleep", "infinity"]'
  save pause

  add_program "$root" "$kubernetes/bin/kubectl" /bin/kubectl
  # conda-forge's build names a loader, although it loads no library.
  cp --parents --dereference /lib*/ld-linux-*.so.? "$root"
  install -d -m 1777 "$root/tmp"
  install "$suite"/fixtures/bin/* "$root/bin"
  from_folder toolbox "$root" 'USER 65532' 'ENV PATH=/bin HOME=/tmp'
  save toolbox
}

bootstrap_debian() {
  DEBOOTSTRAP_DIR=$debian/usr/share/debootstrap quietly builder \
    debootstrap --variant=minbase --include=gcc,libc6-dev bookworm "$1" || cannot_run "debootstrap failed"
}

# What the Dockerfile's default has: Debian, a C compiler and Rust.
build_local_builder() {
  local root=$work/builder sysroot
  provide "$cache/tools/builder" bootstrap_debian
  cp -a "$cache/tools/builder" "$root"
  sysroot=$(rustc --print sysroot)
  cp -a "$sysroot/bin" "$sysroot/lib" "$root/usr/local"
  # Cargo must trust what this machine trusts, to get through the same proxy or mirror.
  install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
  from_folder builder "$root" 'ENV CARGO_HOME=/usr/local/cargo PATH=/usr/local/bin:/usr/bin:/bin'
  rm -rf "$root"
}

# By this transport, Buildah completes a short name as Docker does.
pull() {
  quietly images buildah pull --signature-policy "$policy" "docker://$1" ||
    cannot_run "$1 cannot be pulled. Set ORDERLY_TEST_BUILDER=local to build with no pull"
}

build_orderly() {
  local builder=${ORDERLY_TEST_BUILDER-} image=
  if [[ ${ORDERLY_TEST_IMAGE-} ]]; then
    image=$(buildah pull --quiet --signature-policy "$policy" "docker-archive:$ORDERLY_TEST_IMAGE") ||
      cannot_run "ORDERLY_TEST_IMAGE names $ORDERLY_TEST_IMAGE, which holds no image"
  elif [[ ${ORDERLY_TEST_EXECUTABLE-} ]]; then
    add_program "$work/orderly" "$ORDERLY_TEST_EXECUTABLE" /usr/local/bin/orderly
    from_folder orderly "$work/orderly" 'USER 65532:65532' 'ENTRYPOINT ["/usr/local/bin/orderly"]'
  else
    if [[ $builder = local ]]; then
      build_local_builder
      builder=localhost/builder:test
    else
      pull "${builder:-$(sed -n 's/^ARG BUILDER=//p' "$repository/Dockerfile")}"
    fi
    say "Building the Dockerfile, which takes minutes; see $work/logs/images.log"
    build orderly ${builder:+--build-arg "BUILDER=$builder"} --file "$repository/Dockerfile" "$repository" ||
      fail "the Dockerfile did not build"
  fi
  save orderly "$image"
}

# For each RUN, Buildah starts itself again without LD_LIBRARY_PATH. So this mount namespace gets its own loader cache.
expose_libraries() {
  mount -t tmpfs tmpfs /var/cache/ldconfig
  ldconfig -X -C "$work/ld.so.cache" "${LD_LIBRARY_PATH%%:*}"
  mount --bind "$work/ld.so.cache" /etc/ld.so.cache
}

use_tools
# The containers' users must be able to read what is copied.
umask 022
policy=$debian/etc/containers/policy.json
mkdir -p "$cache/image-build"
# Whatever its root is, Buildah would leave a cache in /var/lib and a lock in /etc/cni.
mount -t tmpfs tmpfs /var/lib
export CONTAINERS_CONF=$work/containers.conf
printf '[network]\nnetwork_config_dir = "%s"\n' "$work/buildah-network" >"$CONTAINERS_CONF"
expose_libraries
build_orderly
build_fixtures
say "Built the images in $SECONDS s"
