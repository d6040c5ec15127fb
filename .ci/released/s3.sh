# shellcheck shell=bash
# Starts SeaweedFS on loopback, and points both programs at it and at nothing else.

# The arguments are the buckets to make.
start_s3() {
  local ports service options=() bucket
  read -ra ports < <(python3 -c '
import socket
listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(8)]
print(*(listener.getsockname()[1] for listener in listeners))')
  unset "${!AWS_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  export AWS_ENDPOINT_URL=http://127.0.0.1:${ports[0]} AWS_ACCESS_KEY_ID=test-key AWS_SECRET_ACCESS_KEY=test-secret
  export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
  for service in s3 master volume filer; do
    options+=("-$service.port=${ports[0]}" "-$service.port.grpc=${ports[1]}")
    ports=("${ports[@]:2}")
  done

  mkdir s3
  jq --null-input '{identities: [{name: "tests", actions: ["Admin", "Read", "Write", "List"],
    credentials: [{accessKey: env.AWS_ACCESS_KEY_ID, secretKey: env.AWS_SECRET_ACCESS_KEY}]}]}' >s3/s3.json
  env --ignore-environment --chdir s3 PATH=/usr/bin:/bin WEED_MASTER_VOLUME_GROWTH_COPY_1=1 "$WEED" server -dir=. \
    -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -volume.max=1000 \
    -s3 -s3.ip.bind=127.0.0.1 -s3.config=s3.json -s3.port.iceberg=0 \
    -s3.localSocket=s3.socket -filer.localSocket=filer.socket "${options[@]}" >s3/log 2>&1 &

  # The first write makes a bucket's storage, which can fail or stall while the server is young.
  for bucket in "$@"; do
    put_object "$bucket" ''
    put_object "$bucket/first" first
  done
}

put_object() {
  curl --silent --fail --retry 90 --retry-delay 1 --retry-all-errors --max-time 5 --output /dev/null \
    --aws-sigv4 aws:amz:us-east-1:s3 --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' --header 'Content-Type: text/plain' \
    --request PUT --data "$2" "$AWS_ENDPOINT_URL/$1" || fail "SeaweedFS did not start: $(tail s3/log)"
}
