package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Captured before any test changes the environment or the folder.
var (
	buildEnv    = os.Environ()
	buildDir, _ = os.Getwd()

	plainBinary = sync.OnceValues(func() (string, error) { return build("plain") })
	raceBinary  = sync.OnceValues(func() (string, error) { return build("race", "-race") })
)

// Binary builds pi-dsh, with the race detector if the test has it, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return built(t, raceBinary)
	}
	return PlainBinary(t)
}

// PlainBinary is pi-dsh as users get it, for what the race detector would distort.
func PlainBinary(t testing.TB) string {
	t.Helper()
	return built(t, plainBinary)
}

func built(t testing.TB, binary func() (string, error)) string {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func goTool(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Dir = buildEnv, buildDir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// build keeps one binary for each checkout, so that test packages share one link.
func build(variant string, flags ...string) (string, error) {
	paths, err := goTool("env", "GOCACHE", "GOMOD")
	if err != nil {
		return "", err
	}
	cache, goMod, _ := strings.Cut(paths, "\n")
	if err := dependOn(filepath.Dir(goMod)); err != nil {
		return "", err
	}
	dir := filepath.Join(filepath.Dir(cache), "pi-dsh-test", fmt.Sprintf("%.6x-%s", sha256.Sum256([]byte(goMod)), variant))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "pi-dsh")
	_, err = goTool(slices.Concat([]string{"build", "-o", path}, flags, []string{filepath.Join(filepath.Dir(goMod), "cmd", "pi-dsh")})...)
	return path, err
}

// dependOn lists a tree, so that go test runs a test again when any file there changes.
// It would otherwise repeat a cached result after a change to code that only the binary has.
func dependOn(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}
