// Command cycle has containerd prepare and remove a container's root, and prints the microseconds that each round takes.
// It is a part of crates/bench/scripts/containerd, since starting ctr takes longer than the round does.
//
//	cycle SOCKET SNAPSHOTTER PARENT ROUNDS
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	leasesapi "github.com/containerd/containerd/api/services/leases/v1"
	snapshotsapi "github.com/containerd/containerd/api/services/snapshots/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: cycle SOCKET SNAPSHOTTER PARENT ROUNDS")
	}
	connection := must(grpc.NewClient("unix://"+os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials())))
	leases, snapshots := leasesapi.NewLeasesClient(connection), snapshotsapi.NewSnapshotsClient(connection)
	ctx := metadata.AppendToOutgoingContext(context.Background(), "containerd-namespace", "default")
	request := &snapshotsapi.PrepareSnapshotRequest{Snapshotter: os.Args[2], Parent: os.Args[3], Key: "cycle"}
	for range must(strconv.Atoi(os.Args[4])) {
		lease := must(leases.Create(ctx, &leasesapi.CreateRequest{})).Lease.ID
		start := time.Now()
		must(snapshots.Prepare(metadata.AppendToOutgoingContext(ctx, "containerd-lease", lease), request))
		// Only containerd's collector ever asks a snapshotter to remove something. This waits for it.
		must(leases.Delete(ctx, &leasesapi.DeleteRequest{ID: lease, Sync: true}))
		fmt.Println(time.Since(start).Microseconds())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
