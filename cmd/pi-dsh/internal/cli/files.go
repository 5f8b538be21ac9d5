package cli

import (
	"fmt"
	"os"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/tools/outputschema"
)

// typedPath makes a path absolute, and expands a ~ that the shell has left.
func typedPath(value string) (path string, err error) {
	if err := word(&path)(value); err != nil {
		return "", err
	}
	cwd, err := os.Getwd()
	return config.ResolvePath(path, cwd), err
}

func (l *Line) addDir(value string) error {
	dir, err := typedPath(value)
	if err != nil {
		return err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%s is not a folder", dir)
	}
	l.Options.AddDirs = append(l.Options.AddDirs, dir)
	return nil
}

func (l *Line) setOutputSchema(value string) error {
	path, err := typedPath(value)
	if err == nil {
		l.Options.OutputSchema, err = outputschema.Load(path)
	}
	return err
}
