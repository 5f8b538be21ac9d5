//go:build !linux || !(amd64 || arm64)

package sandbox

import (
	"errors"
	"os"
)

func runLandlock(areas, []string, <-chan os.Signal) (int, error) {
	return 0, errors.New("not supported on this system")
}
