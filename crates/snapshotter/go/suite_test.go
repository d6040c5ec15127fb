// Package snapshotter drives `pandofs snapshotter` with containerd's own code. The tests in
// crates/cli/tests/snapshotter/engines.rs run it, with pandofs on the path and a mount in PANDOFS_MOUNT.
package snapshotter

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	api "github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/core/snapshots/proxy"
	"github.com/containerd/containerd/v2/core/snapshots/testsuite"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// start runs a snapshotter on a new directory of the mount, with its socket in scratch.
func start(_ context.Context, scratch string) (snapshots.Snapshotter, func() error, error) {
	directory, err := os.MkdirTemp(os.Getenv("PANDOFS_MOUNT"), "suite")
	if err != nil {
		return nil, nil, err
	}
	socket := filepath.Join(scratch, "socket")
	process := exec.Command("pandofs", "snapshotter", "--socket", socket, directory)
	process.Stderr = os.Stderr
	if err := process.Start(); err != nil {
		return nil, nil, err
	}
	connection, err := grpc.NewClient("unix://"+socket,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	if err != nil {
		return nil, nil, errors.Join(err, process.Process.Kill())
	}
	snapshotter := proxy.NewSnapshotter(api.NewSnapshotsClient(connection), "pandofs")
	stop := func() error {
		return errors.Join(connection.Close(), process.Process.Signal(syscall.SIGTERM), process.Wait())
	}
	// This waits until it listens.
	err = snapshotter.Walk(context.Background(), func(context.Context, snapshots.Info) error { return nil })
	return snapshotter, stop, err
}

func TestSuite(t *testing.T) {
	testsuite.SnapshotterSuite(t, "pandofs", start)
}

func TestMappedIDsAreStoredAsTheContainerSeesThem(t *testing.T) {
	ctx := t.Context()
	snapshotter, stop, err := start(ctx, t.TempDir())
	require.NoError(t, err)
	defer func() { require.NoError(t, stop()) }()
	mounts, err := snapshotter.Prepare(ctx, "mapped", "", snapshots.WithLabels(map[string]string{
		snapshots.LabelSnapshotUIDMapping: "0:100000:65536",
		snapshots.LabelSnapshotGIDMapping: "0:200000:65536",
	}))
	require.NoError(t, err)
	root := t.TempDir()
	require.NoError(t, mount.All(mounts, root))
	defer func() { require.NoError(t, mount.UnmountAll(root, 0)) }()

	owners := func(directory string) string {
		output, err := exec.Command("stat", "--format=%u:%g", directory, directory+"/file").CombinedOutput()
		require.NoError(t, err, string(output))
		return string(output)
	}
	handle, err := os.Open(root)
	require.NoError(t, err)
	defer handle.Close()
	container := exec.Command("sh", "-ec", "cd /proc/self/fd/3; touch file; chown 5:6 file")
	container.ExtraFiles = []*os.File{handle}
	container.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: 100000, Size: 65536}},
		GidMappings: []syscall.SysProcIDMap{{HostID: 200000, Size: 65536}},
		Credential:  &syscall.Credential{NoSetGroups: true},
	}
	output, err := container.CombinedOutput()
	require.NoError(t, err, string(output))
	require.Equal(t, "100000:200000\n100005:200006\n", owners(root))
	require.Equal(t, "0:0\n5:6\n", owners(mounts[0].Source))
}
