version: v2
plugins:
  - local: [go, tool, -modfile=internal/dev/toolchain/gen/go.mod, protoc-gen-go]
    out: .
    opt: module=github.com/heddle-run/heddle
  - local: [go, tool, -modfile=internal/dev/toolchain/gen/go.mod, protoc-gen-go-grpc]
    out: .
    opt: module=github.com/heddle-run/heddle
