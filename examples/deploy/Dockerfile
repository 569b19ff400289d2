# From the top of the repository:
#
#   docker build -f examples/deploy/Dockerfile -t heddle .
#   docker run -d -v controller:/home/heddle -p 7480:7480 heddle controller --advertise HOST
#   docker run -d -v runner:/home/heddle --stop-timeout 3600 -e HEDDLE_JOIN heddle runner
#
# A runner's image also needs your compilers and agent tools; build it FROM this one.
#
# That runner has the sandbox level files. For the full one, which leaves the container
# itself less confined, add:
#
#   --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined

FROM golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -o /heddle \
    -ldflags "-s -w -X github.com/heddle-run/heddle/internal/base/version.release=${VERSION}" .

FROM debian:trixie-slim
# Debian drops a package's older versions, so pinning them would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 heddle
COPY --from=build /heddle /usr/local/bin/heddle
USER 10001
WORKDIR /home/heddle
ENV HEDDLE_HOME=/home/heddle/state
VOLUME /home/heddle
EXPOSE 7480
ENTRYPOINT ["tini", "--", "heddle"]
CMD ["--help"]
