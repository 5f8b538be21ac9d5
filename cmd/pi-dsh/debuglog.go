package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
)

// startDebugLog says where panics are saved, and opens the debug log if the user asked for one.
func startDebugLog(in *invocation) error {
	debuglog.SavePanicsIn(filepath.Join(config.StateDir(in.agentDir), "panics.log"))
	name := os.Getenv(debuglog.Variable)
	if name == "" {
		return nil
	}
	path := config.ResolvePath(name, in.workspace)
	if err := debuglog.Open(path); err != nil {
		return api.UsageError{Err: fmt.Errorf("%s must name a file that you can write: %w", debuglog.Variable, err)}
	}
	debuglog.Log("started", "version", buildVersion())
	// Other pi-dsh processes that this one starts must find the same file, wherever they work.
	return os.Setenv(debuglog.Variable, path)
}
