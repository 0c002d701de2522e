# The archives and Debian packages, for ./dev.

newest_glibc=$(grep -oP '^set\(oldest_glibc \K[0-9.]+' cmake/Static.cmake)
all_targets=(x86_64 aarch64 armv7 riscv64)

project_version() {
  grep -oP 'project\(Farcall VERSION \K[0-9.]+' CMakeLists.txt
}

# copy_licences FOLDER: the terms of every library whose code may be in a package or a wheel.
copy_licences() {
  local package name packages=(.venv/lib/python*/site-packages)
  mkdir -p "$1/common-licenses"
  for package in "${libraries[@]}" "${client_libraries[@]}" libc-ares-dev libgrpc-dev libre2-dev \
    libstdc++6 libzstd-dev zlib1g-dev; do
    cp "/usr/share/doc/$package/copyright" "$1/${package%-dev}"
  done
  # Debian's files only point to the best-known texts.
  grep -ohP -d skip 'common-licenses/\K[\w.-]*\w' "$1"/* | sort -u | while read -r name; do
    cp "/usr/share/common-licenses/$name" "$1/common-licenses"
  done
  for name in apache_tvm_ffi nanobind; do
    cat "${packages[0]}/$name"-*.dist-info/licenses/* >"$1/$name"
  done
}

# symbols FILE AWK_CONDITION: those of its dynamic symbols that meet the condition.
symbols() {
  readelf -W --dyn-syms "$1" | awk "$2"' { print $8 }' | sort -u
}

# check_portable PREFIX: fails unless each program and plug-in needs only a glibc that is old enough,
# and keeps its libstdc++ to itself, and the worker has the abseil that the plug-ins use.
check_portable() {
  local file faults
  for file in "$1"/bin/* "$1"/lib/farcall/*.so; do
    faults=$(
      readelf -d "$file" | grep -oP 'NEEDED.*\[\K[^]]*' | grep -vP '^(lib(c|m|dl|pthread|rt|gcc_s)\.so|ld-linux)'
      { readelf -V "$file" | grep -oP 'Name: \KGLIBC_\S*' && echo "GLIBC_$newest_glibc"; } |
        sort -uV | awk -v newest="GLIBC_$newest_glibc" 'past; $0 == newest { past = 1 }'
      symbols "$file" '$7 != "UND" && $8 ~ /^(__cxa_|__gxx_|_Znw)/'
      comm -23 <(symbols "$file" '$7 == "UND" && $5 == "GLOBAL" && $8 !~ /@/') \
        <(symbols "$1/bin/farcall-worker" '$7 != "UND"')
    )
    [[ -z $faults ]] && continue
    echo "$file would not run everywhere, because it needs or exports:" $faults >&2
    return 1
  done
}

# install_static BUILD_FOLDER PREFIX [CMAKE_ARGUMENT...]
install_static() {
  configure "$1" -DFARCALL_STATIC=ON "${@:3}"
  ninja -C "$1" -j "$(nproc)"
  rm -rf "$2"
  cmake --install "$1" --prefix "$2" >/dev/null
  # The worker's backtraces need its symbols, which stay.
  "$(grep -oP '^CMAKE_STRIP:\w+=\K.*' "$1/CMakeCache.txt")" -g "$2"/bin/* "$2"/lib/farcall/*.so
  check_portable "$2"
  install -Dm644 LICENSE "$2/share/doc/farcall/copyright"
  copy_licences "$2/share/doc/farcall/bundled"
}

# make_deb PREFIX DEBIAN_ARCH
make_deb() {
  local root=$1.deb version
  version=$(project_version)
  rm -rf "$root"
  mkdir -p "$root"/{DEBIAN,etc/default,etc/farcall,lib/systemd/system,usr/lib/sysusers.d}
  cp -a "$1"/. "$root/usr"
  rm -r "$root/usr/share/farcall/systemd"
  cp deploy/systemd/farcall.service "$root/lib/systemd/system"
  cp deploy/systemd/farcall.sysusers "$root/usr/lib/sysusers.d/farcall.conf"
  cp deploy/systemd/farcall.default "$root/etc/default/farcall"
  cp deploy/debian/{conffiles,postinst,postrm,prerm} "$root/DEBIAN"
  sed "s/@VERSION@/$version/; s/@ARCH@/$2/; s/@GLIBC@/$newest_glibc/
       s/@SIZE@/$(du -sk "$root" | cut -f1)/" deploy/debian/control >"$root/DEBIAN/control"
  chmod -R u=rwX,go=rX "$root"
  dpkg-deb --root-owner-group -Zxz -z1 --build "$root" "dist/farcall_${version}_$2.deb" >/dev/null
}

# pack_archive FOLDER TARGET [TAR_ARGUMENT...]: the same files give the same archive, which a device
# then need not be sent again.
pack_archive() {
  local name
  name=farcall-$(project_version)-linux-$2
  tar -czf "$1/$name.tar.gz" -C "build-package-$2" --owner=0 --group=0 --mode=u=rwX,go=rX \
    --sort=name --mtime=2000-01-01Z "${@:3}" "$name"
}

# package_for TARGET: packages that are cross-built have only the server.
package_for() {
  local triple debian_arch suite cross_folder cross_flags=() name
  name=farcall-$(project_version)-linux-$1
  describe_target "$1"
  if [[ $1 != "$(uname -m)" ]]; then
    prepare_cross "$1"
    # With the sysroot at the same relative path, ccache has the objects of ./dev build --target.
    mkdir -p "build-package-$1"
    ln -sfn "../$cross_folder/sysroot" "build-package-$1/sysroot"
    cross_flags+=(-DCMAKE_SYSROOT="$PWD/build-package-$1/sysroot")
  fi
  local prefix=build-package-$1/$name
  install_static "build-package-$1" "$prefix" "${cross_flags[@]}"
  cp -r deploy/systemd "$prefix/share/farcall"
  mkdir -p dist
  pack_archive dist "$1"
  make_deb "$prefix" "$debian_arch"
}

buildable_targets() {
  [[ $(uname -m) == x86_64 ]] && echo "${all_targets[@]}" || echo "${all_targets[@]:1}"
}

# build_packages [TARGET...]
build_packages() {
  local arch
  set_up
  for arch in ${*:-$(buildable_targets)}; do package_for "$arch"; done
  du -h dist/farcall[-_]*.{tar.gz,deb}
}
