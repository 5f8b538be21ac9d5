// Command gencatalog rewrites config/catalog from the newest release of the npm package that
// the models come from, or from the version that its argument names. `go generate ./config` runs it.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
)

func main() {
	flag.Parse()
	if err := generate(cmp.Or(flag.Arg(0), "latest")); err != nil {
		log.Fatal(err)
	}
}

func generate(version string) error {
	dir, err := os.MkdirTemp("", "gencatalog")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	pack := exec.Command("npm", "pack", "--loglevel=error", config.ListingPackage+"@"+version)
	pack.Dir, pack.Stderr = dir, os.Stderr
	name, err := pack.Output()
	if err != nil {
		return fmt.Errorf("npm pack: %w", err)
	}
	tarball, err := os.ReadFile(filepath.Join(dir, strings.TrimSpace(string(name))))
	if err != nil {
		return err
	}
	listing, err := config.ImportListing(tarball)
	if err != nil {
		return err
	}
	for path, data := range listing.Files() {
		if err := os.WriteFile(path, data, 0o644); err != nil {
			return err
		}
	}
	fmt.Printf("wrote the models of %d providers from %s %s\n", len(listing.Models), listing.Source.Package, listing.Source.Version)
	return nil
}
