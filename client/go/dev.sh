#!/usr/bin/env bash
# Usage: dev.sh build|lint|generate
set -euo pipefail
cd "$(dirname "$0")"
root=$(cd ../.. && pwd)
out=$root/build/clients/go
driver=$root/tests/clients/drivers/go/main.go
redsync=$root/tests/interop/redsync
PATH=$out/tools:$PATH

# Not in go.mod, where they would become requirements of every user.
install_tool() { GOBIN=$out/tools go install "$1"; }

case ${1:-} in
  build)
    mkdir -p "$out"
    awk '/^## /{here = $0 == "## Bare stubs"} /^```/{code = !code; next} here && code' \
      "$root/docs/clients/go.md" >"$out/bare_hold.go"
    go build -o "$out/bare_hold" "$out/bare_hold.go"
    go build -o "$out/conformance_driver" "$driver"
    go build -o "$out/leader" ./examples/leader
    go test -c -vet=off -o "$out/library_test" .
    go -C "$redsync" build -o "$out/redsync_peer"
    ;;
  lint)
    install_tool honnef.co/go/tools/cmd/staticcheck@v0.8.2
    diff /dev/null <(gofmt -d . "$driver" "$redsync")
    go vet ./...
    go vet "$driver"
    staticcheck ./...
    staticcheck "$driver"
    for module in "$redsync" examples/tracing; do
      (cd "$module" && go vet && staticcheck)
    done
    ;;
  generate)
    # Stubs need a runtime as new as their generator, so this is the version in go.mod.
    install_tool google.golang.org/protobuf/cmd/protoc-gen-go@v1.34.1
    install_tool google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
    install_tool github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto@v0.6.1-0.20240319094008-0393e58bdf10
    "$root/build/venv/bin/python" -m grpc_tools.protoc -I "$root/proto" lockbroker/v1/broker.proto \
      --go_out=module=lockbroker:. --go-grpc_out=module=lockbroker:. \
      --go-vtproto_out=module=lockbroker:. --go-vtproto_opt=features=marshal+unmarshal+size+pool \
      --go-vtproto_opt=pool=lockbroker/lockbrokerv1.{SessionResponse,SessionEvent,Grant,Released}
    ;;
  *)
    echo "Usage: $0 build|lint|generate" >&2
    exit 2
    ;;
esac
