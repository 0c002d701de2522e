# The server's image. Build it from the top of the repository:
#   podman build --format docker -f deploy/container/Dockerfile -t farcall .
ARG BASE=docker.io/library/debian:12-slim
# The programs need only glibc 2.28, so BASE may be any Debian or Ubuntu that has it, such as one
# with a GPU's libraries. They are built on Debian 12.
ARG BUILDER=docker.io/library/debian:12-slim

FROM ${BUILDER} AS build
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
WORKDIR /src
COPY scripts/setup.sh scripts/
COPY pyproject.toml .
ARG PIP_CERT
# Of Python's packages, only those that have headers for the plug-ins.
RUN source scripts/setup.sh; \
    install_packages "${build_tools[@]}" "${libraries[@]}"; \
    python3 -m venv .venv; \
    python3 -c 'import sys, tomllib; \
print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"], sep="\n")' <pyproject.toml \
      | .venv/bin/pip install -q --no-deps -r /dev/stdin
COPY . .
# With these two, a build can share the ccache of its machine.
ARG CCACHE_DIR=/var/cache/ccache
ARG LANG
RUN --mount=type=cache,target=/var/cache/ccache \
    source scripts/setup.sh; source scripts/package.sh; \
    install_static build-image /opt/farcall -DFARCALL_CLIENT=OFF

FROM ${BASE}
# Users' kernels need the first two. tini reaps what a killed worker leaves.
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends libgomp1 libstdc++6 tini \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && install -d -o 9470 -g 9470 -m 700 /var/cache/farcall
COPY --from=build /opt/farcall /usr/local
USER 9470:9470
VOLUME /var/cache/farcall
EXPOSE 9470
HEALTHCHECK --interval=10s --timeout=5s \
  CMD ["farcall-server", "--probe", "--credentials", "/etc/farcall/credentials"]
# Arguments after the image's name are further flags.
ENTRYPOINT ["tini", "--", "farcall-server", "--listen", "0.0.0.0:9470", \
            "--credentials", "/etc/farcall/credentials", "--cache-dir", "/var/cache/farcall"]
